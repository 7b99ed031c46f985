"""The model folder. It knows no method."""
