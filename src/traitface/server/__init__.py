"""The local web pages and the HTTP API."""
