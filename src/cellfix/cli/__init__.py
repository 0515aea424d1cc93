"""The cellfix command."""
