"""Beam reports as bearings from the panels of a cell sheet."""
