"""The annotation files of the published benchmarks."""
