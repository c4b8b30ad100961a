"""What every report says, whatever its form."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from operator import attrgetter
from typing import Any

from deepeval_multirun.analysis import totals as count
from deepeval_multirun.analysis.faults import Faults
from deepeval_multirun.analysis.noise import advice
from deepeval_multirun.analysis.panel import (
    JudgeFigures,
    PanelFigures,
    panel_figures,
    repeats_bought_nothing,
)
from deepeval_multirun.core.text import dollars, one_line, plural, some_of
from deepeval_multirun.gate import SUITE, BaselineCheck, Regression
from deepeval_multirun.gate.index import Check
from deepeval_multirun.records import Notice, Record, Series
from deepeval_multirun.reports.headings import WORDS, Heading, heading, status
from deepeval_multirun.stats.rules import Cascade, Outcome
from deepeval_multirun.storage import codec


class Summary:
    def __init__(
        self,
        records: Iterable[Record],
        comparison: BaselineCheck | None = None,
        notices: Iterable[Notice] = (),
    ) -> None:
        self.notices = sorted(set(notices), key=lambda each: (each.test or "", each.text))
        self.comparison = comparison
        self.check = check = comparison or BaselineCheck({}, 0, [], [])
        self.regressions = check.regressions
        self._regressed = {regression.id for regression in self.regressions}
        self._told = dict.fromkeys(check.mended, Heading.MENDED)
        self._told |= dict.fromkeys(check.unconfirmed, Heading.UNCONFIRMED)
        self.records = sorted(records, key=self._urgency)
        self.cases = [record for record in self.records if not record.run]
        self.totals = totals_of(self.cases) | count.spending(self.records)
        self.faults = Faults(self.records, self.notices)
        self.panel = panel_figures(self.records)

    @property
    def headline(self) -> str:
        if self.standings:
            return self.standings + ("; pytest failed" if self.alerts else "")
        return ("pytest failed; " if self.alerts else "") + headline(self.totals)

    @cached_property
    def standings(self) -> str | None:
        """The line that opens every report of a run whose failures were confirmed."""
        watched, checks = self.check.watched, plural(self.check.checks, "check")
        if watched is None and not any(record.standing for record in self.cases):
            return None
        watching = "" if watched is None else f"; watching {watched:,} of {checks}"
        count = Counter(map(status, self.cases))
        failed = [each for each in self.cases if status(each) in ("FAILED", "INCONCLUSIVE")]
        new = sum(record.standing == "NEW" for record in failed)
        must_pass = sum(record.broke_must_pass for record in failed)
        others = {
            "failed that must pass": must_pass,
            "failed but not confirmed": len(failed) - new - must_pass,
            "new and failing": new,
            "flaky": count["FLAKY"],
            "known to fail": count["KNOWN"],
            "with no verdict": count["ERROR"],
        }
        return _listed(f"{count['BROKEN']:,} broken", others) + watching

    @cached_property
    def spent(self) -> str | None:
        if not (self.totals["total_requests"] or self.totals["total_cached"]):
            return None
        voted = (s for record in self.records for out in record.voted_outputs for s in out.series)
        judges = [series.n for series in voted if by_cascade(series) and not series.screened]
        alone = f"; one judge decided {judges.count(1):,} of the cascade's {len(judges):,} verdicts"
        return spending(self.totals) + (alone if judges else "")

    @cached_property
    def alerts(self) -> list[str]:
        """Why the run is not what its counts suggest. An error of many tests is told once."""
        return [alert(*each) for each in self.faults.of_tests.items()]

    @cached_property
    def remarks(self) -> list[str]:
        """Notes and advice, a sentence or two each."""
        judges = self.panel.judges if self.panel else []
        remarks = (
            *(each.text for each in self.notices if not each.failed),
            *(_missing_votes(judge) for judge in judges if judge.missing),
            _on_screening(self.cases),
            repeats_bought_nothing(self.records),
            *advice(self.records),
            *(note for record in self.records for note in record.notes),
        )
        return [remark for remark in dict.fromkeys(remarks) if remark]

    def regressed(self, record: Record) -> bool:
        return any(record.key(series) in self._regressed for series in record.series)

    def heading(self, record: Record) -> Heading | None:
        return self._told.get(record.id) or heading(record)

    def series_to_show(self, record: Record) -> list[Series]:
        """Its notable series, or for a mended case those that were known to fail."""
        lines = ((s, self.check.baseline.get(record.key(s))) for s in record.series)
        known = [series for series, line in lines if line and Check(line).is_known_to_fail]
        return known if known and self.heading(record) is Heading.MENDED else notable(record)

    def sections(self, records: Iterable[Record]) -> dict[Heading, list[Record]]:
        found: dict[Heading | None, list[Record]] = {each: [] for each in (*Heading, None)}
        for record in records:
            found[self.heading(record)].append(record)
        return {title: listed for title, listed in found.items() if title and listed}

    def causes(self, records: Iterable[Record]) -> list[str]:
        """Of their errors, from the commonest, but for those that an alert has told."""
        found = self.faults.of_cases(records).most_common()
        return [
            f"{one_line(error, 250)} ({n:,} cases)" if n > 1 else error
            for error, n in found
            if error not in self.faults.of_tests
        ]

    def story(self, record: Record) -> dict[str, str]:
        """Its input, an output that failed and the judge's reason, as far as they are known."""
        outputs = [out for each in (record, *self.runs_of(record)) for out in each.voted_outputs]
        failed = next((each for each in outputs if not each.passed), [*outputs, record][0])
        reasons = (why for each in notable(failed) for why in (each.note, *each.reasons(False)))
        told = {"Input": failed.input, "Output": failed.output}
        told["Reason"] = record.error or next(filter(None, reasons), None)
        return {name: text for name, text in told.items() if text}

    def runs_of(self, record: Record) -> list[Record]:
        """What a rerun test judged, run by run."""
        return self._runs.get(record.test, []) if record.kind == "reruns" and record.test else []

    @cached_property
    def _runs(self) -> dict[str | None, list[Record]]:
        runs = defaultdict(list)
        for record in sorted((r for r in self.records if r.run), key=attrgetter("run", "id")):
            runs[record.test].append(record)
        return runs

    def _urgency(self, record: Record) -> tuple[object, ...]:
        """It ends in the id, so that the order in which workers finished does not show."""
        red = not record.run and status(record) in ("BROKEN", "FAILED", "INCONCLUSIVE")
        place = [*Heading, None].index(self.heading(record))
        first = (self.regressed(record), red, -place, record.split)
        return *(-each for each in first), record.id, record.test or ""

    def as_json(self) -> dict[str, Any]:
        return {
            "totals": self.totals,
            "standings": self.standings,
            "alerts": self.alerts,
            "remarks": self.remarks,
            "panel": codec.to_plain(self.panel),
            "regressions": codec.to_plain(tuple(self.regressions)),
            "notes": self.check.notes,
            "cases": codec.to_plain(tuple(self.records)),
        }


def totals_of(cases: Sequence[Record]) -> dict[str, Any]:
    advisory = sum(status(record) == "ADVISORY" for record in cases)
    return count.counts(cases) | {"advisory_failures": advisory}


def alert(fault: str, tests: Sequence[str]) -> str:
    return f"pytest failed{within(tests, 'test')}: {fault}"


def within(names: Sequence[str], noun: str) -> str:
    if len(names) > 1:
        return f" in {plural(len(names), noun)} ({some_of(names, 2)})"
    return f" in {names[0]}" if names else ""


def by_cascade(series: Series) -> bool:
    return isinstance(series.rule, Cascade) and bool(series.scores) and not series.score_only


def notable(record: Record) -> list[Series]:
    """The series that most deserve a look. Those that gave the case its verdict come first."""
    shown = [series for series in record.series if not (series.score_only or record.skipped)]
    doubtful = [s for s in shown if not (s.confident or s.decided_at_first_sight)]
    odd = [s for s in shown if s.outcome is not Outcome.PASS or s in doubtful or s.settled]
    return sorted(
        odd or shown, key=lambda s: (s.advisory, s.outcome is not record.outcome, s.k == s.n)
    )


def counts(record: Record, shown: Iterable[Series]) -> str:
    """Such as "Correctness 3 of 5", with its own verdict where that is not the case's."""
    return ", ".join(
        count_of(record, series)
        + (
            ""
            if series.outcome in (None, record.outcome)
            else f" ({WORDS[series.outcome].lower()})"
        )
        for series in shown
    )


def count_of(record: Record, series: Series) -> str:
    if series.settled:
        return f"{series.label} by a person's label"
    unit = " outputs" if record.samples else ""
    if record.standing and record.kind == "votes" and not record.samples:
        unit = " votes"  # Its neighbours in a report count outputs.
    errors = f" ({plural(len(series.errors), 'error')})" if series.errors else ""
    advisory = " (advisory)" if series.advisory else ""
    count = f"{series.k} of {series.n}{unit}"
    if series.decided_at_first_sight:
        count = f"{series.k} of 1 vote (screened)"
    elif by_cascade(series):  # Its scores decide, so it can pass with one vote in three.
        count = f"{series.mean_score:.3g} from {plural(series.n, 'judge')}"
    return f"{series.label} {count}{errors}{advisory}".strip()


def interval(series: Series) -> str:
    return "{:.0%} to {:.0%}".format(*series.interval) if series.interval else ""


def headline(totals: dict[str, Any]) -> str:
    advisory = totals.get("advisory_failures")
    others = {
        f"did not ({advisory:,} advisory)" if advisory else "did not": totals["failed_cases"],
        "had no verdict": totals["error_cases"],
        "skipped": totals["skipped_cases"],
        "settled by a person": totals["settled_cases"],
    }
    passed = f"{totals['passed_cases']:,} of {plural(totals['total_cases'], 'case')} passed"
    return _listed(passed, others)


def _listed(first: str, others: dict[str, int]) -> str:
    return ", ".join([first, *(f"{n:,} {what}" for what, n in others.items() if n)])


def cost(totals: dict[str, Any]) -> str:
    if not totals["total_requests"]:
        return dollars(0.0)
    known, unpriced = totals["total_cost"], totals["unpriced_requests"]
    return f"at least {dollars(known)}" if known and unpriced else dollars(known)


def spending(totals: dict[str, Any]) -> str:
    spent = f"{plural(totals['total_requests'], 'judge request')}, cost {cost(totals)}"
    if not totals["total_cached"]:
        return spent
    saved = f", which saved {dollars(totals['total_saved'])}" if totals["total_saved"] else ""
    return f"{spent}; the cache answered {plural(totals['total_cached'], 'request')}{saved}"


def panel_headline(panel: PanelFigures) -> str:
    judges = f"Panel of {len(panel.judges)} judges"
    if panel.agreement is None:
        return judges
    return f"{judges}: agreement {panel.agreement:.2f} (Krippendorff's alpha: 1 is full, 0 chance)"


def judge_table(panel: PanelFigures) -> Iterator[list[str]]:
    yield ["Judge", "Passed", "Stood alone", "Missing", "Cost"]
    for judge in panel.judges:
        rate = f" ({judge.passes / judge.votes:.0%})" if judge.votes else ""
        passed = f"{judge.passes:,} of {judge.votes:,}{rate}"
        spent = dollars(judge.cost if judge.requests else 0.0)
        yield [judge.name, passed, f"{judge.alone:,}", f"{judge.missing:,}", spent]


def _on_screening(cases: Sequence[Record]) -> str | None:
    votes = (series for case in cases for out in case.voted_outputs for series in out.series)
    if not (passes := sum(each.decided_at_first_sight and each.k for each in votes)):
        return None
    return f"Screened: {plural(passes, 'check')} passed on a single vote, as in plain DeepEval."


def _missing_votes(judge: JudgeFigures) -> str:
    return (
        f"The judge {judge.name} missed {judge.missing:,} of "
        f"{plural(judge.missing + judge.votes, 'vote')}. Verdicts stand where the other votes "
        f"settled them. Its last error: {judge.last_error}"
    )


def drop(regression: Regression) -> str:
    before, after = regression.before, regression.after
    change = f"{before.k:,}/{before.n:,} -> {after.k:,}/{after.n:,}"
    summed = f" {regression.unit} passed, summed over the cases" if regression.id == SUITE else ""
    return f"{change}{summed} (p = {regression.pvalue:.2g})"


def gate_headline(comparison: BaselineCheck) -> str:
    if not comparison.compared:
        return "Warning: nothing was compared with the baseline"
    drops = len(comparison.regressions)
    found = plural(drops, "regression") if drops else "No regression"
    of = f" of {comparison.total:,}" if comparison.compared < comparison.total else ""
    lost = f", but {comparison.unjudged:,} had no verdict" if comparison.unjudged else ""
    return f"{found} against the baseline ({comparison.compared:,}{of} compared{lost})"


def gate_status(comparison: BaselineCheck) -> str:
    """It is shown as a success only if it saw all that it should have."""
    whole = comparison.compared and not comparison.unjudged
    return "FAILED" if comparison.regressions else "PASSED" if whole else "INCONCLUSIVE"
