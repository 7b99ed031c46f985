"""The bench's report."""
