"""Halves the time that a test's child process needs to import DeepEval.

Python runs this at start-up, since `tests/conftest.py` puts this folder on PYTHONPATH.
"""

import atexit
import gc
import sys

# DeepEval imports each of these that it finds. To a child they look as if not installed.
sys.modules.update(dict.fromkeys(["anthropic", "botocore", "google.genai"]))

# Imports make many objects and little garbage.
gc.set_threshold(100_000)
atexit.register(gc.freeze)
