"""Bytes to typed rows, for files and streams alike."""
