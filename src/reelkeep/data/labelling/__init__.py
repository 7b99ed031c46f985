"""The exports of labelling tools, as clips."""
