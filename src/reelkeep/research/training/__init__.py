"""The training loop, its settings, its randomness and its checkpoints."""
