"""The methods' settings, which need no torch."""
