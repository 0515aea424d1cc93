"""Beam reports, beam maps and their calibration."""
