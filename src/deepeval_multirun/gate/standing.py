"""Decides how a case stands against the baseline, given the outputs that were drawn so far.

This is the decision at the heart of confirming. Each check of the case is classified by itself, and
the case stands as its worst check does.

| The check | Its outputs | Standing |
|---|---|---|
| has an entry | the first passed | PASSED |
| was unreliable in the baseline | the first failed | KNOWN, which is excused |
| is watched | failed too often for chance, by its `Confirming` rule | BROKEN, which is red |
| is watched | the first failed, but the rule found enough passes | FLAKY, which is excused |
| is watched | too few for the rule to decide | none yet, so another is drawn |
| is new, or is judged differently | the first passed, or enough of several | NEW, and passed |
| is new, or is judged differently | too few of several passed | NEW, and failed |

pytest, `evaluate_app` and the `gate` command all call `classify`. It is a pure function of one case
and its entries, so the answer is the same in any process, worker or shard. The callers that draw
outputs do so in a loop like this:

    outputs = [first_output]
    while checks := classify(baseline, outputs, rule_for_new).undecided:
        outputs.append(another_output_judged_on(checks))
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum, auto

from deepeval_multirun.core.text import plural
from deepeval_multirun.engine.tally import Tally
from deepeval_multirun.gate.index import BaselineCheck
from deepeval_multirun.gate.outputs import OutputRule, OutputVerdict, verdicts_by_check
from deepeval_multirun.records import Record, Standing, Trial
from deepeval_multirun.stats.regression import Count
from deepeval_multirun.stats.rules import Early, Fixed, Outcome

MAX_BROKEN_CASES = 10
"""Confirming stops once so many cases are broken, since the run is plainly red by then."""

_NO_ENTRY = "It is new or edited, so the baseline has no outputs of it."
_UNCHANGED_OUTPUT = (
    " This very output passed in the baseline, so look at the metric: at its judge, if it has one, "
    "or at what else it reads, such as metadata."
)


@dataclass(frozen=True)
class Finding:
    """What confirming has concluded so far about one check, or about a whole case.

    With a `reason` but no `standing`, it is a failure that is neither confirmed nor excused. With
    neither, confirming does not apply, and the case keeps the verdict that it has.
    """

    standing: Standing | None = None
    passed: bool = False
    reason: str | None = None
    """The explanation for the user."""
    checks: tuple[str, ...] = ()
    """The names of the checks that gave the case this standing."""
    undecided: frozenset[str] = frozenset()
    """The names of the checks that need another output."""
    rules: Mapping[str, OutputRule] = field(default_factory=dict)
    """For each check whose first output failed, the rule that its outputs were drawn by."""
    broken: Mapping[str, Count] = field(default_factory=dict)
    """For each broken check, the count of outputs at which chance was ruled out."""

    def applied_to(self, record: Record) -> Record:
        """Returns the case's record with this standing, and the verdict that follows from it."""
        decides_verdict = bool(self.reason) or self.standing == "PASSED"
        if record.outcome and decides_verdict:
            record = replace(record, outcome=Outcome.PASS if self.passed else Outcome.FAIL)
        checks = self.checks if self.reason and self.checks else None
        return replace(record, standing=self.standing, why=self.reason, standing_checks=checks)


def classify(
    baseline: Mapping[str, BaselineCheck], outputs: Sequence[Record], rule_for_new: Fixed | Early
) -> Finding:
    """Returns how a case stands, and which of its checks need another output.

    `baseline` has the baseline's checks for this case by name, and lacks those that are new. A new
    check whose first output fails is drawn until `rule_for_new` decides it.
    """
    if baseline and not any(check.entry.confirmable for check in baseline.values()):
        return Finding()  # The case was saved without confirming, so the plain gate compares it.
    by_check = verdicts_by_check(outputs)
    all_verdicts = [verdict for verdicts in by_check.values() for verdict in verdicts]
    if not all_verdicts or any(verdict.passed is None for verdict in all_verdicts):
        return Finding(reason="Not confirmed, as an output has no verdict." if baseline else None)
    if any(verdict.votes.broke_must_pass for verdict in all_verdicts):
        return Finding(reason="A check that must pass failed.")

    findings = []
    for name, verdicts in by_check.items():
        check = baseline.get(name)
        if check and check.is_comparable:
            finding = _classify_against_entry(name, check, verdicts)
        else:
            finding = _classify_new_check(name, check, verdicts, rule_for_new)
        if finding.reason and len(by_check) > 1:
            finding = replace(finding, reason=f"{verdicts[0].votes.label}: {finding.reason}")
        findings.append(replace(finding, checks=(name,)))
    return _combine(findings)


def _classify_against_entry(
    name: str, check: BaselineCheck, verdicts: Sequence[OutputVerdict]
) -> Finding:
    """Classifies a check of the baseline, which is broken only if it fails too often for chance."""
    entry = check.entry
    first = verdicts[0]
    if first.passed:
        return Finding("PASSED", passed=True)
    if check.is_known_to_fail:
        return _known_failure(check)
    if first.votes.settled and entry.passed_output(first.fingerprint):
        return Finding(reason="A person's label fails this output, which had passed.")
    if check.rule is None:
        return Finding(reason="Not confirmed: the baseline has too few outputs of it.")

    outcome, count = _follow_rule(check.rule, verdicts)
    reason = (
        f"Failed on {_describe_failures(count)}, after passing {entry.k} of {entry.n} in the "
        "baseline."
    )
    rules = {name: check.rule}
    if outcome is None:
        reason += f" It takes {check.rule.failures_needed[count.k]} failures to rule out chance."
        return Finding(reason=reason, undecided=frozenset([name]), rules=rules)
    if outcome is Outcome.PASS:
        return Finding("FLAKY", passed=True, reason=f"{reason} That could be chance.", rules=rules)
    if all(entry.passed_output(verdict.fingerprint) for verdict in verdicts):
        reason += _UNCHANGED_OUTPUT
    return Finding("BROKEN", reason=reason, rules=rules, broken={name: count})


def _classify_new_check(
    name: str, check: BaselineCheck | None, verdicts: Sequence[OutputVerdict], rule: Fixed | Early
) -> Finding:
    """Classifies a check with nothing to compare with, which after a failure must prove reliable.

    A check whose judge or criteria changed counts as new, since the change may be why it fails.
    """
    why_new = f"New, as {check.change}." if check and check.change else None
    if verdicts[0].passed:
        return Finding("NEW", passed=True, reason=why_new)
    if check and check.is_known_to_fail:
        return _known_failure(check)

    outcome, count = _follow_rule(rule, verdicts)
    reason = (
        f"{why_new or _NO_ENTRY} Passed {count.k} of {plural(count.n, 'output')}, and needs "
        f"{rule.needed} of {rule.limit}."
    )
    if outcome is None:
        return Finding("NEW", reason=reason, undecided=frozenset([name]))
    return Finding("NEW", passed=outcome is Outcome.PASS, reason=reason, rules={name: rule})


def _known_failure(check: BaselineCheck) -> Finding:
    reason = f"Passed {check.entry.k} of {check.entry.n} in the baseline."
    if check.change:
        reason += f" Since then {check.change}."
    return Finding("KNOWN", reason=reason)


def _follow_rule(
    rule: OutputRule, verdicts: Sequence[OutputVerdict]
) -> tuple[Outcome | None, Count]:
    """Feeds the verdicts to the rule until it decides. Returns its outcome and the count so far."""
    tally = Tally(rule)
    for verdict in verdicts:
        if tally.outcome is not None:
            break
        tally.add([Trial(passed=verdict.passed)])
    series = tally.series()
    return series.outcome, Count(series.k, series.n)


def _describe_failures(count: Count) -> str:
    if count.n == 1:
        return "its first output"
    outputs = plural(count.n, "output")
    return f"{count.n - count.k} of {outputs}" if count.k else f"{outputs} in a row"


def _combine(findings: Sequence[Finding]) -> Finding:
    """Returns the finding of a case, which takes its standing from the worst of its checks."""
    worst = max(findings, key=_severity)
    equally_bad = [finding for finding in findings if _severity(finding) == _severity(worst)]
    undecided = frozenset(name for finding in findings for name in finding.undecided)
    if worst.standing == "BROKEN":
        undecided = frozenset()  # The case is red, whatever its other checks would show.
    return Finding(
        standing=worst.standing,
        passed=worst.passed,
        reason=" ".join(finding.reason for finding in equally_bad if finding.reason) or None,
        checks=tuple(name for finding in equally_bad for name in finding.checks),
        undecided=undecided,
        rules={name: rule for finding in findings for name, rule in finding.rules.items()},
        broken={name: count for finding in findings for name, count in finding.broken.items()},
    )


class _Severity(IntEnum):
    """The findings that a check can have, from the mildest to the worst."""

    NEW_AND_PASSED = auto()  # It is the mildest, so that adding a metric leaves a case PASSED.
    PASSED = auto()
    NEW_AND_PASSED_WITH_REASON = auto()
    FLAKY = auto()
    KNOWN = auto()
    NEW_AND_NOT_PASSED = auto()
    UNCONFIRMED = auto()
    BROKEN = auto()


def _severity(finding: Finding) -> _Severity:
    if finding.standing is None:
        return _Severity.UNCONFIRMED
    if finding.standing != "NEW":
        return _Severity[finding.standing]
    if not finding.passed:
        return _Severity.NEW_AND_NOT_PASSED
    return _Severity.NEW_AND_PASSED_WITH_REASON if finding.reason else _Severity.NEW_AND_PASSED
