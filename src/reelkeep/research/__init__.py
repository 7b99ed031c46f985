"""ESSENTIAL, PIVOT, their baselines and the bench. Nothing outside this package imports it."""
