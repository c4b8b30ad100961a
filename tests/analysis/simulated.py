"""Runs of a simulated application and judge, in the shape that `evaluate_app` records."""

import csv
from dataclasses import replace
from datetime import datetime, timedelta, timezone
from pathlib import Path

from deepeval_multirun import MultiRunResult, save_results
from deepeval_multirun.core.fingerprint import fingerprint
from deepeval_multirun.records import Origin, Record, Series, Trial
from deepeval_multirun.results import from_record, to_records
from deepeval_multirun.stats.rules import Fixed, Outcome
from tests.support.programs import ROOT
from tests.support.records import counted, drawn


def application_rates(column):
    """A real application's pass rate on each of CRUXEval's 800 tasks."""
    with (ROOT / "tests/samples/application-passes.csv").open(encoding="utf-8") as file:
        return [int(row[column]) / 10 for row in csv.DictReader(file)]


def application_runs(before, after, cases, random, outputs=(10, 10)):
    """Two runs over the same random tasks. With no `outputs`, the data's own counts."""
    tasks = [(before[task], after[task]) for task in random.choices(range(len(before)), k=cases)]

    def result(case, rate, n):
        k = sum(random.random() < rate for _ in range(n)) if n else round(10 * rate)
        return counted(str(case), k, n or 10)

    return [
        [result(case, rates[side], n) for case, rates in enumerate(tasks)]
        for side, n in enumerate(outputs or (None, None))
    ]


def judged_run(rates, metrics, random):
    """An output is good at its case's rate, and each metric scores it with noise of its own."""

    def scores(good):
        noisy = (random.gauss(0.8 if good else 0.25, 0.15) for _ in range(metrics))
        return {f"M{n}": min(max(round(score, 1), 0), 1) for n, score in enumerate(noisy)}

    return [scored(str(case), scores(random.random() < rate)) for case, rate in enumerate(rates)]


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
    outcome = Outcome.PASS if all(each.k for each in series) else Outcome.FAIL
    record = Record(id=case_id, kind="votes", outcome=outcome, named=True, series=tuple(series))
    return MultiRunResult.from_record(replace(record, **fields))


def saved_runs(*runs):
    """A results file for each run, a day apart."""
    paths = [Path(f"run{day}.jsonl") for day in range(len(runs))]
    for day, (path, results) in enumerate(zip(paths, runs, strict=True)):
        time = datetime(2025, 1, 1, tzinfo=timezone.utc) + timedelta(days=day)
        origin = Origin(str(day), time.isoformat(), "0.2.0", f"c0ffee{day}")
        save_results([from_record(replace(r, origin=origin)) for r in to_records(results)], path)
    return paths
