"""Reads and writes baselines, results, labels and the cache. docs/files.md gives the formats."""
