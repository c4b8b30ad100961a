"""The functions that users call to let a judge vote, and the flow of one case through its votes.

To follow one vote, read `assertion.py`, `case.py`, `series.py` and `vote.py`, in that order.
"""

# Importing DeepEval loads the project's .env file, which must happen before any setting is read.
from deepeval_multirun.adapter import Case, Metric

__all__ = ["Case", "Metric"]
