"""Reads and writes baselines, results, labels and the cache.

docs/reference/files.md gives the formats.
"""
