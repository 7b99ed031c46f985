"""Files, frame folders and live streams as timed frames."""
