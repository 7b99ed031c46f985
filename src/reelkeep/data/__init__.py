"""Folders, list files and feature files -> labelled clips."""
