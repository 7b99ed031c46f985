"""Class-incremental benchmarks: task splits, metrics and the runner."""
