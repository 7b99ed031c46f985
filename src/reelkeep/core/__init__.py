"""Errors, settings, the feature spec and result types."""

VERSION = "0.1.0"
