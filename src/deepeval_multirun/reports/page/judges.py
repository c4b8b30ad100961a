"""Builds the data for the page of `compare-judges`, which `scripts/judges.js` draws."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from deepeval_multirun.analysis.judged_outputs import output_key
from deepeval_multirun.analysis.shared_outputs import JudgeVotes, SharedOutput
from deepeval_multirun.records import Record
from deepeval_multirun.reports.page.cases import case_data
from deepeval_multirun.stats.rules import Outcome

_MAX_SPOT_CHECKS = 100


def outputs_to_show(outputs: Sequence[SharedOutput]) -> list[SharedOutput]:
    """Returns all the outputs on which the judges differ, and then some on which they agree.

    They are sorted by a hash, so labelling only the first of them still gives a fair sample.
    """
    shuffled = sorted(outputs, key=lambda output: output_key(output.before.output))
    differing = [output for output in shuffled if output.differs]
    agreeing = [output for output in shuffled if not output.differs]
    return differing + agreeing[:_MAX_SPOT_CHECKS]


def judges_data(outputs: Sequence[SharedOutput]) -> dict[str, Any]:
    """Returns the outputs, and two queues for labelling them: disagreements and spot checks."""
    cases = []
    queues: dict[str, list[str]] = {"differing": [], "spot": []}
    for output in outputs:
        case = _output_data(output)
        cases.append(case)
        queues["differing" if output.differs else "spot"].append(case["key"])
    return {
        "cases": cases,
        "firsts": {case["key"]: case["id"] for case in cases},
        "queues": queues,
    }


def _output_data(shared: SharedOutput) -> dict[str, Any]:
    verdicts = [
        _verdict_data(shared.before) | {"title": "Old"},
        _verdict_data(shared.after) | {"title": "New"},
    ]
    return case_data(_record_to_label(shared), baseline={}) | {"judges": verdicts}


def _record_to_label(shared: SharedOutput) -> Record:
    """Returns the output without any votes, as a person should see it in order to label it.

    It keeps the old run's id and metric names, by which labels know it, but takes the new run's
    criteria. A metric that is not compared becomes advisory, so that a label does not cover it.
    """
    before, after = shared.before, shared.after
    new_by_old_name = {old.name: new for old, new in zip(before.series, after.series, strict=True)}
    series = []
    for old in before.output.series:
        new = new_by_old_name.get(old.name)
        if new is None:
            series.append(replace(old, advisory=True, trials=()))
        else:
            series.append(
                replace(old, setup=new.setup, criteria=new.criteria, advisory=False, trials=())
            )
    return replace(before.output, series=tuple(series), notes=(), why=None)


def _verdict_data(side: JudgeVotes) -> dict[str, Any]:
    """Returns one judge's verdict and votes. With no "key", the page offers no form to label it."""
    outcome = Outcome.PASS if side.passed else Outcome.FAIL
    data = case_data(Record(id="", kind="votes", outcome=outcome, series=side.series), baseline={})
    return {"status": data["status"], "series": data["series"]}
