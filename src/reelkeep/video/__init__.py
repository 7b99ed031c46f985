"""Reading frames from video files and frame folders."""
