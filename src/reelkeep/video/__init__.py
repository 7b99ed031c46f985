"""A video file or a frame folder -> frames."""
