"""One file or folder a method, behind the interface in `base`."""
