"""Groups the judgements of one run into cases, and follows each case from run to run.

A test may judge many cases, in any order, and may judge one case in several calls. For each run,
`held_test.py` calls `group_into_cases`, then `match_histories`, and then `CaseHistory.add`.
"""

from __future__ import annotations

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from deepeval_multirun.core.text import numbered_if_repeated
from deepeval_multirun.engine.tally import with_verdict
from deepeval_multirun.gate.index import BaselineCheck
from deepeval_multirun.pytest_plugin.confirming.judged_run import Judgement
from deepeval_multirun.records import Record, Series

CaseJudgements = Sequence[Judgement]
"""All the judgements of one case in one run."""


@dataclass(eq=False)
class CaseHistory:
    """One case of a test, with every output that the test's runs have given it."""

    id: str
    first_record: Record
    """The record of its first judgement, by which later runs recognize the case."""
    outputs: list[Record] = field(default_factory=list)
    """One record for each output, with the votes of each check under that check's name."""
    first_series: dict[str, Series] = field(default_factory=dict)
    """The first votes of each check, by the check's name."""
    baseline_checks: dict[str, BaselineCheck] = field(default_factory=dict)
    """Those of its checks that the baseline has, by name."""
    run_numbers: dict[str, list[int]] = field(default_factory=dict)
    """The runs that judged each check, by the check's name."""
    fails_test: bool = False
    """Whether any of its judgements has failed the test."""

    def add(self, judgements: CaseJudgements, run_number: int) -> None:
        """Adds one run's judgements. Those of the same output are merged into one record."""
        all_series = [series for judgement in judgements for series in judgement.record.series]
        check_names = iter(self._assign_check_names(all_series))
        records_by_output: defaultdict[str | None, list[Record]] = defaultdict(list)
        for judgement in judgements:
            fresh_series = []
            for series in judgement.record.series:
                check_name = next(check_names)
                if series.name not in judgement.carried_over:
                    fresh_series.append(replace(series, name=check_name))
                    self.run_numbers.setdefault(check_name, []).append(run_number)
            if fresh_series:
                record = replace(judgement.record, series=tuple(fresh_series))
                records_by_output[record.fingerprint].append(record)
            if judgement.fails_test:
                self.fails_test = True
        for records in records_by_output.values():
            self.outputs.append(replace(_merge_records(records), id=self.id))

    def _assign_check_names(self, all_series: Sequence[Series]) -> list[str]:
        """Returns the name of the check that each series continues, and starts any new check."""
        name_by_index: dict[int, str] = {}
        for key_of in (_exact_metric_key, _loose_metric_key):
            for index, series in enumerate(all_series):
                for name, known_series in self.first_series.items():
                    both_are_free = (
                        index not in name_by_index and name not in name_by_index.values()
                    )
                    if both_are_free and key_of(known_series) == key_of(series):
                        name_by_index[index] = name
        for index, series in enumerate(all_series):
            if index not in name_by_index:
                name_by_index[index] = self._start_check(series)
        return [name_by_index[index] for index in range(len(all_series))]

    def _start_check(self, series: Series) -> str:
        """Adds a check for a new metric, and returns its name, which is unique in the case."""
        preferred_name = series.label if series.name in self.first_series else series.name
        name = numbered_if_repeated([*self.first_series, preferred_name])[-1]
        self.first_series[name] = series
        return name


def _exact_metric_key(series: Series) -> Hashable:
    return series.name, series.metric, series.setup, series.threshold


def _loose_metric_key(series: Series) -> Hashable:
    """Returns a key that still matches if the criteria or the threshold differ between runs."""
    return series.name, series.metric


def _merge_records(records: Sequence[Record]) -> Record:
    """Returns one record for an output that several calls have judged."""
    all_series = [series for record in records for series in record.series]
    for record in records:
        if record.error:
            return replace(record, series=tuple(all_series))
    merged = replace(
        records[0],
        notes=tuple(dict.fromkeys(note for record in records for note in record.notes)),
        tags=tuple(dict.fromkeys(tag for record in records for tag in record.tags)),
        delayed=sum(record.delayed or 0 for record in records) or None,
    )
    return with_verdict(merged, all_series, None, "votes")


def group_into_cases(judgements: Iterable[Judgement]) -> list[CaseJudgements]:
    """Groups one run's judgements by their question.

    If a metric judges the same question a second time, that starts another case.
    """
    cases: defaultdict[Hashable, list[Judgement]] = defaultdict(list)
    times_judged: Counter[Hashable] = Counter()
    for judgement in judgements:
        record = judgement.record
        question = (record.id, record.case, record.variant)
        checks = [(question, _exact_metric_key(series)) for series in record.series]
        occurrence = 1 + max(times_judged[check] for check in checks)
        for check in checks:
            times_judged[check] = occurrence
        cases[question, occurrence].append(judgement)
    return list(cases.values())


def match_histories(
    histories: Sequence[CaseHistory],
    cases: Sequence[CaseJudgements],
    question_may_vary: Callable[[CaseHistory], bool],
) -> list[CaseHistory | None]:
    """Returns the history that each of a run's cases continues, or None for a case that is new."""
    matches: list[CaseHistory | None] = [None] * len(cases)

    def match_by(key_of: Callable[[Record], Hashable], candidates: Iterable[CaseHistory]) -> None:
        """Gives each unmatched case the first unmatched candidate that has the same key."""
        already_matched = set(matches)
        free_by_key: defaultdict[Hashable, deque[CaseHistory]] = defaultdict(deque)
        for history in candidates:
            if history not in already_matched:
                free_by_key[key_of(history.first_record)].append(history)
        for index, judgements in enumerate(cases):
            if matches[index] is None and (free := free_by_key.get(key_of(judgements[0].record))):
                matches[index] = free.popleft()

    # What a case asks comes first, since a run may ask its questions in any order.
    match_by(_name_question_and_context, histories)
    # The context may be a tool's result, and so differ in every run.
    match_by(lambda record: (record.id, record.case), histories)
    # Even the question may differ, if it quotes an earlier reply.
    match_by(lambda record: record.id, filter(question_may_vary, histories))
    return matches


def _name_question_and_context(record: Record) -> Hashable:
    name = record.id if record.named else None
    return name, record.case, record.variant
