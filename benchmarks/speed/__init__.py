"""mi-ray's speed beside the usual stack's. `make bench` runs it."""
