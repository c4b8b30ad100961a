"""The trial loop, and the limits that trials run under. It knows nothing of DeepEval."""
