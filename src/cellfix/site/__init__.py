"""Cells, stations, buildings and the local metric frame."""
