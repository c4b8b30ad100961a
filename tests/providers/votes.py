import deepeval
from packaging.version import Version

from deepeval_multirun import MultiRunEvaluator
from tests.support.judges import case, geval


def votes_of(metric, num_runs=1, **settings):
    result = MultiRunEvaluator(num_runs, **settings).evaluate_test_case(case(), [metric])
    return result.metrics_breakdown["GEval"]


def two_step(model, async_mode=True):
    """It asks for steps with a schema, then for a score with log-probabilities where it can."""
    return geval(model, criteria="Is the output right?", async_mode=async_mode)


def newer_than(release):
    return Version(deepeval.__version__) > Version(release)
