"""CSI arrays, and the tables that go with them."""
