"""Timings and long soaks. Run each with `python -m benchmarks.NAME`."""
