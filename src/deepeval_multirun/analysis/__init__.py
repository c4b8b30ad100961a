"""Figures across cases and across runs. They read records, and ask no judge."""

from deepeval_multirun.analysis.analyzer import ResultsAnalyzer

__all__ = ["ResultsAnalyzer"]
