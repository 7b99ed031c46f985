"""Feature files: NumPy archives of features and labels."""
