"""Throw-away clouds for the demo, the tests and the benchmarks."""
