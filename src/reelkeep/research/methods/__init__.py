"""The trained methods."""
