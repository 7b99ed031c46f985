"""Frames -> features, one file a family."""
