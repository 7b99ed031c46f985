"""What methods keep of past tasks, and how it is chosen."""
