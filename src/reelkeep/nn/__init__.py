"""Plain modules: temporal encoder, memory retrieval, growing classifier."""
