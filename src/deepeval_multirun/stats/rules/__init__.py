"""Stopping rules, which say from the trials so far whether to pass, fail or draw more.

`engine/tally.py` draws trials until a rule decides, and `stats/forecast.py` computes any rule's
exact error rates.

| Module | Rule | Used for |
|---|---|---|
| `base` | `Rule`, which all the others extend | |
| `k_of_n` | `Fixed` and `Early`: so many passes out of so many | votes, reruns and outputs |
| `adaptive` | `Adaptive`: until it is clear which way the judge leans | votes |
| `cascade` | `Cascade`: more judges only near the threshold | votes |
| `wilson` | `Wilson`: an interval, from a fixed number of samples | rates |
| `sequential` | `Sequential`: a test after each batch of samples | rates |
| `confirming` | `Confirming`: until chance is ruled out | the outputs of a check that failed |

To add a rule:

1. Write a subclass of `Rule` in a new file here. `Rule` says what it must provide, and
   `adaptive.py` is a short example.
2. Import it below, and add it to `AnyRule`, `__all__` and the table above. Results and baselines
   can then store it. An older release cannot read it, so raise both formats' versions if the
   present ones have been released.
3. To offer it as a voting strategy, add its name to `STRATEGIES` in `engine/settings.py`, and
   build it in `Settings.rule` there.
   If it does not use `pass_threshold`, refuse that setting in `_check_pass_threshold`.
4. If it does not pass on a majority of its votes, tell `_deciding_score` in
   `analysis/thresholds.py`, which replays votes at other thresholds for `calibrate`.
5. Add it to `EXAMPLE_RULES` in `tests/stats/test_rules.py`, which tests what `Rule` requires.
6. Describe it in `MultiRunEvaluator`'s docstring, and in `votes.md`, `settings.md` and `files.md`
   of `docs/reference/`.
"""

from deepeval_multirun.stats.rules.adaptive import Adaptive
from deepeval_multirun.stats.rules.base import Outcome, Rule
from deepeval_multirun.stats.rules.cascade import Cascade
from deepeval_multirun.stats.rules.confirming import Confirming
from deepeval_multirun.stats.rules.k_of_n import Early, Fixed
from deepeval_multirun.stats.rules.sequential import Sequential
from deepeval_multirun.stats.rules.wilson import Wilson

AnyRule = Fixed | Early | Adaptive | Cascade | Wilson | Sequential | Confirming
"""The rules that a file can store. Their `name` field tells them apart there."""

RateRule = Wilson | Sequential
"""The rules that compare a pass rate with a `threshold`, and give an `interval` for it."""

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
