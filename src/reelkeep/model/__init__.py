"""A model: its classifier, its rejection, what changes it, and its folder."""
