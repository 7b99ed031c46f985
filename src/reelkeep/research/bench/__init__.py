"""Class-incremental benchmarks: task splits, the runner and its results."""
