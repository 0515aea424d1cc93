"""Radio maps: where each transmitter is heard, and how strongly."""
