"""A vision transformer taken apart, for prompts, adapters and token merging."""
