"""The decision at the heart of confirming: how a case stands, given the outputs drawn so far.

pytest, `evaluate_app` and `gate` all ask `classify`. It is a pure function of one case and its
lines in the baseline, so the answer is the same in any process, worker or shard. Its callers loop:

    outputs = [first_output]
    while checks := classify(baseline, outputs, rule_for_new).undecided:
        outputs.append(another_output_judged_on(checks))
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from deepeval_multirun.core.text import plural
from deepeval_multirun.engine.tally import Tally
from deepeval_multirun.gate.index import Check
from deepeval_multirun.gate.outputs import OutputRule, Verdict, verdicts_by_check
from deepeval_multirun.records import Record, Standing, Trial
from deepeval_multirun.stats.regression import Count
from deepeval_multirun.stats.rules import Early, Fixed, Outcome

MOST_NAMED = 10
"""Once so many cases are broken, the run is plainly red, and confirming more would only cost."""

_NO_LINE = "It is new or edited, so the baseline has no outputs of it."
_UNCHANGED_OUTPUT = (
    " This very output passed in the baseline, so look at the metric: at its judge, if it has one, "
    "or at what else it reads, such as metadata."
)


@dataclass(frozen=True)
class Finding:
    """How a check stands, or a case, which stands as its worst check does."""

    standing: Standing | None = None
    """None with a `why` is a failure that is not confirmed. None alone leaves the case as it is."""
    passed: bool = False
    why: str | None = None
    checks: tuple[str, ...] = ()
    """The checks that gave a case this standing."""
    undecided: frozenset[str] = frozenset()
    """The checks that another output could settle."""
    rules: Mapping[str, OutputRule] = field(default_factory=dict)
    """The rule that each check was drawn by, after its first output failed."""
    broken: Mapping[str, Count] = field(default_factory=dict)
    """Each broken check, with the count of its outputs that ruled out chance."""

    def applied_to(self, record: Record) -> Record:
        """The case's record with this standing, and with the verdict that follows from it."""
        if record.outcome and (self.why or self.standing == "PASSED"):
            record = replace(record, outcome=Outcome.PASS if self.passed else Outcome.FAIL)
        checks = self.checks if self.why and self.checks else None
        return replace(record, standing=self.standing, why=self.why, standing_checks=checks)


def classify(
    baseline: Mapping[str, Check], outputs: Sequence[Record], rule_for_new: Fixed | Early
) -> Finding:
    """Says how a case stands. `baseline` has its checks by name, and lacks those that are new.

    A new check that fails is drawn until `rule_for_new` decides it.
    """
    if baseline and not any(check.line.confirmable for check in baseline.values()):
        return Finding()  # It was saved without confirming, so the plain gate compares it.
    verdicts = verdicts_by_check(outputs)
    if not verdicts or any(each.passed is None for drawn in verdicts.values() for each in drawn):
        return Finding(why="Not confirmed, as an output has no verdict." if baseline else None)
    if any(each.votes.broke_must_pass for drawn in verdicts.values() for each in drawn):
        return Finding(why="A check that must pass failed.")

    findings = []
    for name, drawn in verdicts.items():
        if (check := baseline.get(name)) and check.is_comparable:
            finding = _classify_check(name, check, drawn)
        else:
            finding = _classify_new_check(name, check, drawn, rule_for_new)
        if finding.why and len(verdicts) > 1:
            finding = replace(finding, why=f"{drawn[0].votes.label}: {finding.why}")
        findings.append(replace(finding, checks=(name,)))

    worst = max(findings, key=_severity)
    undecided = frozenset(name for each in findings for name in each.undecided)
    as_bad = [each for each in findings if _severity(each) == _severity(worst)]
    return replace(
        worst,
        why=" ".join(each.why for each in as_bad if each.why) or None,
        checks=tuple(name for each in as_bad for name in each.checks),
        # A broken case is red whatever its other checks would show.
        undecided=frozenset() if worst.standing == "BROKEN" else undecided,
        rules={name: rule for each in findings for name, rule in each.rules.items()},
        broken={name: count for each in findings for name, count in each.broken.items()},
    )


def _classify_check(name: str, check: Check, drawn: Sequence[Verdict]) -> Finding:
    """A check of the baseline is broken only if it fails too often for chance."""
    line, first = check.line, drawn[0]
    if first.passed:
        return Finding("PASSED", passed=True)
    if check.is_known_to_fail:
        return _known(check)
    if first.votes.settled and line.passed_output(first.fingerprint):
        return Finding(why="A person's label fails this output, which had passed.")
    if check.rule is None:
        return Finding(why="Not confirmed: the baseline has too few outputs of it.")

    outcome, count = _follow(check.rule, drawn)
    outputs = plural(count.n, "output")
    failed = f"{count.n - count.k} of {outputs}" if count.k else f"{outputs} in a row"
    if count.n == 1:
        failed = "its first output"
    why = f"Failed on {failed}, after passing {line.k} of {line.n} in the baseline."
    rules = {name: check.rule}
    if outcome is Outcome.PASS:
        return Finding("FLAKY", passed=True, why=f"{why} That could be chance.", rules=rules)
    if outcome is None:
        why += f" It takes {check.rule.failures_needed[count.k]} failures to rule out chance."
        return Finding(why=why, undecided=frozenset([name]), rules=rules)
    if all(line.passed_output(each.fingerprint) for each in drawn):
        why += _UNCHANGED_OUTPUT
    return Finding("BROKEN", why=why, rules=rules, broken={name: count})


def _classify_new_check(
    name: str, check: Check | None, drawn: Sequence[Verdict], rule: Fixed | Early
) -> Finding:
    """With nothing to compare with, a check that fails must show that it is reliable.

    One whose judge or criteria changed has a line, but a failure may be that change's doing.
    """
    is_new = f"New, as {check.change}." if check and check.change else None
    if drawn[0].passed:
        return Finding("NEW", passed=True, why=is_new)
    if check and check.is_known_to_fail:
        return _known(check)
    outcome, count = _follow(rule, drawn)
    why = (
        f"{is_new or _NO_LINE} Passed {count.k} of {plural(count.n, 'output')}, and needs "
        f"{rule.needed} of {rule.limit}."
    )
    if outcome is None:
        return Finding("NEW", why=why, undecided=frozenset([name]))
    return Finding("NEW", outcome is Outcome.PASS, why, rules={name: rule})


def _known(check: Check) -> Finding:
    why = f"Passed {check.line.k} of {check.line.n} in the baseline."
    return Finding("KNOWN", why=f"{why} Since then {check.change}." if check.change else why)


def _follow(rule: OutputRule, drawn: Sequence[Verdict]) -> tuple[Outcome | None, Count]:
    """The rule's outcome on these verdicts, if it has one yet, and the count of those it read."""
    tally = Tally(rule)
    for verdict in drawn:
        if tally.outcome is None:
            tally.add([Trial(passed=verdict.passed)])
    read = tally.series()
    return read.outcome, Count(read.k, read.n)


def _severity(finding: Finding) -> int:
    if finding.standing == "NEW" and finding.passed:
        # A new metric that passes leaves its case as the others have it, unless there is news.
        return 2 if finding.why else 0
    return {"PASSED": 1, "FLAKY": 3, "KNOWN": 4, "NEW": 5, None: 6, "BROKEN": 7}[finding.standing]
