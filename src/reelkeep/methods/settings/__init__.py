"""Each method's settings and presets. They need no torch, so a plan can be made without it."""
