"""Runs of a simulated application and judge, in the shape that `evaluate_app` records."""

import csv
from dataclasses import replace
from statistics import fmean

from deepeval_multirun import MultiRunResult
from deepeval_multirun.core.fingerprint import fingerprint
from deepeval_multirun.records import Record, Series, Trial
from deepeval_multirun.stats.rules import Fixed, Outcome
from tests.support.programs import ROOT
from tests.support.records import drawn


def application_rates(column):
    """A real application's pass rate on each of CRUXEval's 800 tasks."""
    with (ROOT / "tests/samples/application-passes.csv").open(encoding="utf-8") as file:
        return [int(row[column]) / 10 for row in csv.DictReader(file)]


def output(text, rule, rate, random):
    """The votes of a judge that passes this output at `rate`."""
    series = replace(drawn(rule, lambda: random.random() < rate), name="GEval", metric="GEval")
    return Record(
        id=text,
        kind="votes",
        outcome=series.outcome,
        fingerprint=fingerprint(text),
        output=text,
        series=(series,),
    )


def sampled(case_id, outputs):
    """A golden, from the records of its outputs."""
    trials = tuple(Trial(each.passed, each.series[0].mean_score) for each in outputs)
    k, n = sum(trial.passed for trial in trials), len(trials)
    rule = Fixed(limit=n, needed=n // 2 + 1)
    series = replace(outputs[0].series[0], k=k, n=n, outcome=rule.verdict(k, n), rule=rule)
    record = Record(
        id=case_id,
        kind="votes",
        outcome=series.outcome,
        named=True,
        series=(replace(series, trials=trials),),
        samples=tuple(outputs),
    )
    return MultiRunResult.from_record(record)


def scored(case_id, scores, *, lower_is_better=False, **fields):
    """A case with one vote from each metric: `scores` is {metric: score}."""
    series = []
    for metric, score in scores.items():
        passed = score <= 0.5 if lower_is_better else score >= 0.5
        series.append(
            Series(
                name=metric,
                metric=metric,
                outcome=Outcome.PASS if passed else Outcome.FAIL,
                k=int(passed),
                n=1,
                threshold=0.5,
                trials=(Trial(passed, score),),
            )
        )
    outcome = Outcome.PASS if fmean(each.k for each in series) == 1 else Outcome.FAIL
    record = Record(id=case_id, kind="votes", outcome=outcome, named=True, series=tuple(series))
    return MultiRunResult.from_record(replace(record, **fields))
