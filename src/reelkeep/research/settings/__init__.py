"""The methods' settings and presets. They need no torch, so a plan can be made without it."""
