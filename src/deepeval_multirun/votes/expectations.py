"""Turns the `expectations` of a DeepEval case into one more metric, so that they get votes too."""

from __future__ import annotations

import copy
from collections.abc import Sequence

from deepeval_multirun.adapter import AnyGolden, Case, internals
from deepeval_multirun.adapter.case_checks import is_conversation
from deepeval_multirun.adapter.measure import Calling
from deepeval_multirun.core.fingerprint import fingerprint
from deepeval_multirun.votes.prepared import PreparedMetric, VotingContext

__tracebackhide__ = True


class PreparedExpectations(PreparedMetric):
    """The metric that judges a case's expectations. In a list of metrics it always comes last."""


def with_expectations(
    metrics: Sequence[PreparedMetric], case: Case | AnyGolden
) -> list[PreparedMetric]:
    """Returns `metrics`, followed by the metric for the case's expectations if it has any."""
    first = metrics[0]
    expectations = prepare_expectations(
        case, first.caller, first.calling, first.prepared_expectations
    )
    return [*metrics, *expectations]


def prepare_expectations(
    case: Case | AnyGolden,
    voting: VotingContext,
    calling: Calling,
    reusable: dict[object, PreparedMetric] | None = None,
) -> list[PreparedMetric]:
    """Returns a list with the metric for the case's expectations, or an empty one if it has none.

    A judge is slow to make, so the cases of a batch keep their metrics in one `reusable` dict.
    """
    expectations = getattr(case, "expectations", None)
    if not expectations:
        return []
    if reusable is None:
        reusable = {}
    model = expectations.model
    model_identity = model if isinstance(model, str) else id(model)
    kind = (is_conversation(case), model_identity, expectations.eval_mode)
    if kind not in reusable:
        deepevals_metric = internals.expectations_metric(expectations, is_conversation(case))
        reusable[kind] = PreparedExpectations(deepevals_metric, voting, calling)

    # The copy shares the judge, but is identified by what this case expects.
    metric = copy.copy(reusable[kind])
    requirements = expectations.model_dump(include={"must", "must_not"})
    metric.setup = fingerprint(str(requirements))
    metric.criteria = metric.as_text(requirements)
    return [metric]
