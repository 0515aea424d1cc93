"""Scans of signal powers, weighed against a radio map."""
