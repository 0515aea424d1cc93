"""Simulated walks and ray-traced channels."""
