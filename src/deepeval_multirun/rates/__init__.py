"""Is the true pass rate above a threshold? Nothing here imports DeepEval."""
