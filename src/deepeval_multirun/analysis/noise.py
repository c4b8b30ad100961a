"""Where the noise comes from: the cases, the application or the judge, and what would lessen it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import chain

from deepeval_multirun.analysis import levels
from deepeval_multirun.records import Record, Series
from deepeval_multirun.stats.variance import OutputVotes, Parts, split_variance

Shares = dict[str, float | None]

_TOGETHER = "application and judge together"
_FEWEST_OUTPUTS = 10
# With less of its variance left to remove, twice the outputs narrow an interval by 5% at most.
_STEADY_ENOUGH = 0.2


def split_noise(records: Iterable[Record]) -> dict[str, Shares]:
    return {name: _shares(split_variance(cases)) for name, _, cases in _by_metric(list(records))}


def advice(records: Iterable[Record]) -> list[str]:
    """For each metric that judged several outputs of a case: what to spend more on."""
    listed = list(records)
    if not any(record.samples or record.run for record in listed):
        return []
    said = []
    every = [series for record in listed for series in record.series]
    judged = {each.label for each in every if each.requests or each.cached or not each.scores}
    for _, label, cases in _by_metric(listed):
        sizes = [sum(output.times for output in case) for case in cases]
        parts = split_variance(cases)
        enough = sum(size for size in sizes if size > 1) >= _FEWEST_OUTPUTS
        if enough and (parts.judge or parts.application):
            known = {part: share for part, share in _shares(parts).items() if share is not None}
            if label not in judged and not parts.judge:  # It scored with no request, and steadily.
                known.pop("judge", None)
            elif parts.judge is None:
                known[_TOGETHER] = known.pop("application")
            shares = ", ".join(f"{part} {share:.0%}" for part, share in known.items())
            said.append(f"Noise in {label}: {shares}. {_remedy(parts, known)}")
    return said


def _remedy(parts: Parts, shown: Container[str]) -> str:
    left = parts.application_left + parts.judge_left
    if left < _STEADY_ENOUGH * (left + (parts.cases or 0.0)):
        return "Add more cases: repeating these would barely sharpen the pass rate."
    if _TOGETHER in shown:
        return "Sample more outputs of each case; two votes on each would tell the two apart."
    if "judge" not in shown:
        return "Sample more outputs of each case."
    if parts.application_left >= parts.judge_left:
        return "Sample more outputs of each case: asking the judge again would do less."
    return "Take more votes on each output: the judge is what makes a case unsteady."


def _shares(parts: Parts) -> Shares:
    named = {"cases": parts.cases, "application": parts.application, "judge": parts.judge}
    total = sum(filter(None, named.values()))
    return {
        name: part / total if total and part is not None else None for name, part in named.items()
    }


def _by_metric(records: Sequence[Record]) -> Iterator[tuple[str, str, list[list[OutputVotes]]]]:
    """Each metric's key, its display name, and the outputs of each of its cases."""
    voted = [levels.unconfirmed(r) for r in records if r.kind == "votes" and not r.run]
    evidence = [(r, s) for r in voted + levels.votes_in_reruns(records) for s in r.series]
    cases = defaultdict(list)
    for record, series in evidence:
        if outputs := _outputs(record, series.name):
            cases[levels.metric_key(record, series)].append(outputs)
    names = levels.metric_names(evidence)
    return ((*names[key], each) for key, each in cases.items())


def _outputs(case: Record, metric: str) -> list[OutputVotes]:
    copies = defaultdict(list)
    for number, output in enumerate(case.voted_outputs):
        for series in output.series:
            if series.name == metric and (cast := _votes(series)):
                copies[output.fingerprint or output.output or number].append(cast)
    # Before version 4, `evaluate_app` gave a repeated output a copy of the first one's votes.
    own_votes = case.run or case.drawn
    return [
        OutputVotes(len(each), [*chain(*each)] if own_votes else each[0])
        for each in copies.values()
    ]


def _votes(series: Series) -> list[float]:
    """Passes and failures as 1 and 0, or the scores of a metric that has no threshold."""
    cast = (t.score if series.score_only else t.passed for t in levels.fair_trials(series))
    return [float(vote) for vote in cast if vote is not None]
