"""The runs behind docs/findings.md. `python -m benchmarks.findings --help` says how to make them."""
