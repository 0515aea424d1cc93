"""The particle filter that turns measurements into tracks."""
