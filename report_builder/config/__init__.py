"""Option declarations, and the parsers of their values."""
