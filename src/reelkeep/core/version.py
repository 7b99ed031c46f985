"""The release of reelkeep."""

VERSION = "0.1.0"
