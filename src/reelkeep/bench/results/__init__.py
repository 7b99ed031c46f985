"""A bench's results: their schema, files, metrics and summary. Nothing here loads torch."""
