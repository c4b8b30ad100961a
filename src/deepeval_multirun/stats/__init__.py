"""Intervals, stopping rules and regression tests. No I/O, no clock, no randomness."""
