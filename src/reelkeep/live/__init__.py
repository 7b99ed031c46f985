"""Watching a camera or a stream: frames in, events out."""
