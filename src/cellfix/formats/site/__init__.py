"""Cell sheets, surveys and buildings."""
