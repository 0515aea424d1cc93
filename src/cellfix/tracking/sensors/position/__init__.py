"""Fixes from GNSS or CSI."""
