"""Tests whether a true pass rate is above a threshold, by drawing samples from a user's scorer.

`cases.py` holds the public functions, and `sampler.py` draws the samples. Nothing in this package
imports DeepEval.
"""
