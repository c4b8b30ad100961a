"""The outputs of a comparison of two judges, as the page's script draws them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from deepeval_multirun.analysis.judged import output_key
from deepeval_multirun.analysis.shared_outputs import SharedOutput, Side
from deepeval_multirun.records import Record
from deepeval_multirun.reports.page_cases import case_row
from deepeval_multirun.stats.rules import Outcome

_SPOT_CHECKS = 100


def outputs_to_show(shared: Sequence[SharedOutput]) -> list[SharedOutput]:
    """All on which the judges differ, and then some of the others.

    Their order is as good as random, so labelling the first of them is a fair sample.
    """
    shuffled = sorted(shared, key=lambda each: output_key(each.before.output))
    agreeing = [each for each in shuffled if not each.differs]
    return [*(each for each in shuffled if each.differs), *agreeing[:_SPOT_CHECKS]]


def judges_data(shown: Sequence[SharedOutput]) -> dict[str, Any]:
    rows = [_row(each) for each in shown]
    keys = [(row["key"], each.differs) for row, each in zip(rows, shown, strict=True)]
    return {
        "cases": rows,
        "firsts": {row["key"]: row["id"] for row in rows},
        "queues": {
            "differing": [key for key, differs in keys if differs],
            "spot": [key for key, differs in keys if not differs],
        },
    }


def _row(shared: SharedOutput) -> dict[str, Any]:
    """Labels know an output by its names in the run before, but take today's criteria."""
    before, after = shared.before, shared.after
    today = {old.name: new for old, new in zip(before.series, after.series, strict=True)}
    to_label = (
        replace(old, setup=new.setup, criteria=new.criteria, advisory=False, trials=())
        if (new := today.get(old.name))
        else replace(old, advisory=True, trials=())
        for old in before.output.series
    )
    output = replace(before.output, series=tuple(to_label), notes=(), why=None)
    judges = [_verdict(before) | {"title": "Old"}, _verdict(after) | {"title": "New"}]
    return case_row(output, {}) | {"judges": judges}


def _verdict(side: Side) -> dict[str, Any]:
    """Has neither the output's texts nor a key, so the page does not offer it for labelling."""
    outcome = Outcome.PASS if side.passed else Outcome.FAIL
    row = case_row(Record(id="", kind="votes", outcome=outcome, series=side.series), {})
    return {name: row[name] for name in ("status", "series")}
