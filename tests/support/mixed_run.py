"""A simulated run that has every kind of case, and the run before it."""

from dataclasses import replace

from deepeval_multirun import gate
from deepeval_multirun.records import Record, Series, Trial
from deepeval_multirun.results import from_record
from deepeval_multirun.stats.rules import Cascade, Outcome
from tests.support.records import counted, voted

PANEL = ["simulated A", "simulated B", "simulated C"]


def changed(result, **fields):
    return from_record(replace(result.to_record(), **fields))


def two_metrics(id, tone, facts, **fields):
    both = [voted(id, tone, metric="Tone", **fields), voted(id, facts, metric="Facts", **fields)]
    return changed(
        both[0],
        outcome=Outcome.PASS if all(each.final_pass for each in both) else Outcome.FAIL,
        confident=all(each.record.confident for each in both),
        series=tuple(each.record.series[0] for each in both),
    )


def settled(id, note=None):
    label = Series(name="GEval", outcome=Outcome.PASS, k=0, n=0, settled=True, note=note)
    return changed(voted(id, [1]), series=(label,), confident=True)


def with_series(result, **fields):
    return changed(result, series=(replace(result.record.series[0], **fields),))


def cascaded(id, scores):
    outcome = Outcome.PASS if sum(scores) / len(scores) >= 0.5 else Outcome.FAIL
    votes = voted(id, scores, judges=PANEL, outcome=outcome, confident=len(scores) == 1)
    return with_series(votes, rule=Cascade(limit=3, margin=0.15), outcome=outcome)


def confirmed_run():
    """Its records, and their check against a baseline."""
    asked = {"question": "Can I return these?"}
    outputs = tuple(
        voted(f"broken (output {n})", [0.1] * 3, text=f"Never, take {n}.", **asked).record
        for n in (1, 2)
    )
    mostly_good = tuple(
        voted(f"flaky (output {n})", [score] * 3, text=f"Maybe, take {n}.").record
        for n, score in enumerate([0.1, 0.9, 0.9], start=1)
    )
    why = "Failed on 2 outputs in a row."
    results = [
        voted("broken", [0, 0], samples=outputs, standing="BROKEN", why=why, **asked),
        voted("unconfirmed", [0] * 3, why="It takes 5 failures to rule out chance."),
        voted("flaky", [0, 1, 1], samples=mostly_good, standing="FLAKY"),
        voted("known", [0] * 3, standing="KNOWN"),
        voted("mended", [1] * 3, standing="PASSED"),
        voted("passed", [1] * 3, standing="PASSED"),
    ]
    check = gate.BaselineComparison(
        {}, 6, [], [], watched=4, checks=6, mended=["mended"], unconfirmed=["unconfirmed"]
    )
    return [each.record for each in results], check


def before():
    return [counted("rate", 40, 40), voted("fell", [0.9] * 5), voted("rose", [0.1] * 5)]


def mixed_run():
    erred = Series(name="GEval", k=0, n=0, trials=(Trial(error="Timed out", requests=1),))
    unpriced = Series(
        name="GEval",
        outcome=Outcome.PASS,
        k=2,
        n=2,
        trials=(Trial(True, 0.9, requests=1), Trial(True, 0.9, cached=1, saved=0.002)),
    )
    outputs = [voted(f"sampled (output {n})", [0.9] * 3, text=f"Take {n}.") for n in (1, 2)]
    runs = [
        voted(f"t.py::rerun (run {n})", [score] * 5, text=f"Run {n}.", test="t.py::rerun", run=n)
        for n, score in ((1, 0.1), (2, 0.9), (3, 0.9))
    ]
    rerun = Record.of_one("t.py::rerun", "reruns", Series(outcome=Outcome.PASS, k=2, n=3))
    return [
        counted("rate", 10, 40),
        counted("unsure", 17, 20),
        voted("fell", [0.1] * 5, text="A new answer."),
        voted("rose", [0.9] * 5, text="A new answer."),
        voted("nearly", [0.9, 0.9, 0.9, 0.9, 0.1]),
        voted("panel", [0.9, 0.6, 0.2], judges=PANEL, shown={"retrieval_context": "30 days."}),
        two_metrics("rude", [0.1] * 5, [0.9] * 5),
        two_metrics("wrong", [0.9] * 5, [0.1] * 5),
        voted("flaky", [0.1] * 5, advisory=True),
        changed(voted("erred", [1]), outcome=None, error="Timed out", series=(erred,)),
        changed(voted("skipped", [1]), outcome=None, skipped=True, series=()),
        changed(voted("unpriced", [1, 1]), series=(unpriced,)),
        settled("settled", note="Terse, but right."),
        voted("sampled", [0.9] * 2, samples=tuple(each.record for each in outputs)),
        from_record(replace(rerun, test="t.py::rerun")),
        *runs,
    ]
