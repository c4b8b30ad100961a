"""Stopping rules. A new one is a file here and a name in `AnyRule`, which lets files store it."""

from deepeval_multirun.stats.rules.adaptive import Adaptive
from deepeval_multirun.stats.rules.base import Outcome, Rule
from deepeval_multirun.stats.rules.cascade import Cascade
from deepeval_multirun.stats.rules.confirming import Confirming
from deepeval_multirun.stats.rules.k_of_n import Early, Fixed
from deepeval_multirun.stats.rules.sequential import Sequential
from deepeval_multirun.stats.rules.wilson import Wilson

AnyRule = Fixed | Early | Adaptive | Cascade | Wilson | Sequential | Confirming
RateRule = Wilson | Sequential

__all__ = [
    "Adaptive",
    "AnyRule",
    "Cascade",
    "Confirming",
    "Early",
    "Fixed",
    "Outcome",
    "RateRule",
    "Rule",
    "Sequential",
    "Wilson",
]
