"""The learning methods, with one file or folder per method. Their interface is in `base`."""
