"""The training loop and its randomness."""
