"""Clips -> cached features."""
