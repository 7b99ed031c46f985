"""Baselines from the image literature, on frozen features and the shared head."""
