"""Running a bench: its jobs, their tasks, checkpoints and diagnostics."""
