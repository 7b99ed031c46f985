"""A model at work: timelines of long recordings, and export."""
