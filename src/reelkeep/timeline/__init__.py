"""A long recording as windows of frames, and those as labelled segments."""
