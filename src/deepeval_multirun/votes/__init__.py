"""What users call to let the judge vote, and the flow of one case."""

# Importing DeepEval loads the project's .env file, which must happen before any setting is read.
from deepeval_multirun.adapter import Case, Metric

__all__ = ["Case", "Metric"]
