"""Comparing methods on one data set."""
