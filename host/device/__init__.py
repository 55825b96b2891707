"""`Board`, and what it is asked: streams, settings and the store."""
