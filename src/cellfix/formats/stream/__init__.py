"""Lines in and lines out, for live tracking."""
