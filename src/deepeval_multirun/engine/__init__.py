"""The loop that counts trials, and the settings, limits and retries that trials run under.

Nothing in this package imports DeepEval.
"""
