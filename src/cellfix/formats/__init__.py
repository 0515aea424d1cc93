"""Readers and writers for outside file formats."""
