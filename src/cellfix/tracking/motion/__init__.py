"""How devices move."""
