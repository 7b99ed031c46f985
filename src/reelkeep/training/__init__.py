"""The training loop, with its seeding, checkpoints and distribution over ranks."""
