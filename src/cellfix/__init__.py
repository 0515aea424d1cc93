"""Locate devices from 5G signals where GNSS fails."""
