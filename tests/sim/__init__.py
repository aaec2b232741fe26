"""Simulated parties that only the tests and benchmarks use. The demo's registry is `witness.sim`."""
