"""A case's `expectations`, as one more metric to vote on."""

from __future__ import annotations

import copy

from deepeval_multirun.adapter import AnyGolden, Case, internals
from deepeval_multirun.adapter.cases import is_conversation
from deepeval_multirun.adapter.measure import Calling
from deepeval_multirun.core.fingerprint import fingerprint
from deepeval_multirun.votes.prepared import PreparedMetric, Voting

__tracebackhide__ = True


def expectations_beside(metric: PreparedMetric, case: Case | AnyGolden) -> list[PreparedMetric]:
    return expectations_of(case, metric.caller, metric.calling, metric.companions)


def expectations_of(
    case: Case | AnyGolden, voting: Voting, calling: Calling, made: dict[object, PreparedMetric]
) -> list[PreparedMetric]:
    """The cases of a batch share those in `made`, since a judge is slow to make."""
    if not (expected := getattr(case, "expectations", None)):
        return []
    model = expected.model if isinstance(expected.model, str) else id(expected.model)
    if (kind := (is_conversation(case), model, expected.eval_mode)) not in made:
        theirs = internals.expectations_metric(expected, is_conversation(case))
        made[kind] = PreparedMetric(theirs, voting, calling)
    metric, asked = copy.copy(made[kind]), expected.model_dump(include={"must", "must_not"})
    metric.setup, metric.criteria = fingerprint(str(asked)), metric.as_text(asked)
    return [metric]
