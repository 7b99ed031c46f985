"""A short run on clips rendered on the spot."""
