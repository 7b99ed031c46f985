"""Plots. They use no pyplot, so they need no screen and leave no global state."""
