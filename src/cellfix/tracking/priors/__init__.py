"""Where devices tend to be, whatever is measured."""
