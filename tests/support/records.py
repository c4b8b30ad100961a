"""Results with chosen counts, made by the real engine."""

from dataclasses import replace
from itertools import cycle

from deepeval_multirun import CaseResult, MultiRunResult, decide
from deepeval_multirun.core.fingerprint import fingerprint
from deepeval_multirun.engine.tally import Tally
from deepeval_multirun.records import Record, Trial
from deepeval_multirun.stats.rules import Fixed, Outcome


def counted(case_id, k, n, threshold=0.8):
    return CaseResult(case_id, k, n, decide(k, n, threshold))


def drawn(rule, passes):
    """The series that `rule` draws from a function that passes or fails."""
    tally = Tally(rule)
    for wave in tally.waves():
        tally.add(Trial(passed=passes()) for _ in wave)
    return tally.series()


def drawn_record(case_id, rule, rate, random):
    series = replace(drawn(rule, lambda: random.random() < rate), trials=())
    return Record.of_one(case_id, "rate", series)


def voted(
    case_id,
    scores,
    *,
    text="An answer.",
    reason=None,
    judge="simulated judge",
    judges=None,
    question="A question?",
    metric="GEval",
    **fields,
):
    """`judges` take the votes in turn. `fields` go to the record."""
    judges = judges or [judge]
    tally = Tally(Fixed(limit=len(scores), needed=len(scores) // 2 + 1))
    tally.add(
        Trial(score >= 0.5, score, reason or f"simulated reason for {score}", None, 0.001, 1, name)
        for score, name in zip(scores, cycle(judges))
    )
    series = replace(
        tally.series(), name=metric, metric=metric, threshold=0.5, judge=", ".join(judges)
    )
    record = Record(
        id=case_id,
        kind="votes",
        outcome=Outcome(series.outcome),
        confident=series.confident,
        named=True,
        case=fingerprint(question),
        fingerprint=fingerprint(question + text, 16),
        input=question,
        output=text,
        series=(series,),
    )
    return MultiRunResult.from_record(replace(record, **fields))
