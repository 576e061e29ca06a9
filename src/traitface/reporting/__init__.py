"""Results formatted as text, JSON, CSV and HTML."""
