"""The most that list files and feature files may hold. docs/data.md states the same figures."""

# Kinetics-700 has 650,000 clips, in lists of under 100 MB.
MOST_CLIPS = 5_000_000
MOST_LIST_BYTES = 2**30

MOST_FEATURE_BYTES = 2**40
MOST_FRAMES = 8192
MOST_WIDTH = 32768
MOST_VIEWS = 1024
MOST_TEXT_CHARACTERS = 4096
MOST_SPEC_BYTES = 2**20

# Real features shrink to a half or so. Padded names shrink far more, so they get more room.
MOST_INFLATION = 100
FREELY_INFLATED_FEATURE_BYTES = 2**28
FREELY_INFLATED_TEXT_BYTES = 2**31
