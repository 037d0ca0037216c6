"""The bit-channel game of Schoots & Cope (2023)."""
