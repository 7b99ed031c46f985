"""Errors, settings, the feature spec and result types."""
