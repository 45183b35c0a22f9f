"""The harness behind `python -m benchmarks`."""
