"""PIVOT (Villa et al., 2023)."""
