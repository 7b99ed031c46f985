"""The annotation files of the benchmark data sets, read as their publishers wrote them."""
