"""Baseline and results files. docs/files.md describes both formats."""
