"""The research methods, with a file for each paper. Their interface is in `base`."""
