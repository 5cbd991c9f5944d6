"""Adapters from one request type to each vendor's API, and to the embedded model."""
