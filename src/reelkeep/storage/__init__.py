"""Saving and loading the model folder. This package does not depend on any method."""
