"""Locating by matching each link's arrivals with the straight line, and with the echoes that a drawing foretells."""
