"""The default network: it learns which measurements of each link to trust, and geometry does the rest."""

MIN_SUBCARRIERS = 8
