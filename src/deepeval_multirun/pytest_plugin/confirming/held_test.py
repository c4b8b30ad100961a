"""Keeps the runs of one test while it is being confirmed, and says what the test needs next.

Each run goes to `HeldTest.add_run`, which classifies the test's cases again. As long as
`undecided_checks` returns any, the test's report is held back, and `plan_next_run` describes its
next run. A test that its first run decides passes through here too, but is never held.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

import pytest

from deepeval_multirun.core.ids import CaseId, without_parameters
from deepeval_multirun.gate.drawing import (
    checks_to_draw,
    only_needs_a_verdict,
    rules_for_new_entries,
)
from deepeval_multirun.gate.outputs import case_record_from_runs
from deepeval_multirun.gate.saving import SaveMode
from deepeval_multirun.gate.standing import Finding, classify
from deepeval_multirun.pytest_plugin.case_records import TestRecords
from deepeval_multirun.pytest_plugin.confirming.case_history import (
    CaseHistory,
    CaseJudgements,
    group_into_cases,
    match_histories,
)
from deepeval_multirun.pytest_plugin.confirming.judged_run import JudgedRun
from deepeval_multirun.pytest_plugin.confirming.recorder import record_separately
from deepeval_multirun.pytest_plugin.confirming.run_plan import (
    CheckSignature,
    RunPlan,
    VaryingPart,
    check_signature,
)
from deepeval_multirun.pytest_plugin.confirming.state import ConfirmingState
from deepeval_multirun.pytest_plugin.ending import Ending
from deepeval_multirun.pytest_plugin.identity import TestIdentity
from deepeval_multirun.records import Drawn, Record, Series, VotingMode
from deepeval_multirun.storage.entry import BaselineEntry

_MAX_RUNS_WITHOUT_CHECK = 5
"""A check is given up once so many runs in a row have not judged it, as it may never come again."""
_PARAMETERS_WERE_SHUFFLED = (
    "The new process gave this test another one's question, as its parameters come in another "
    "order in each run. Give them ids with ids=, or sort them."
)


class HeldTest:
    """A test under confirming: its runs so far, and how each of its cases stands."""

    def __init__(self, records: TestRecords, state: ConfirmingState, *, is_marked: bool) -> None:
        self.records = records
        self.state = state
        self.is_marked = is_marked
        self.drawn: Drawn = "new processes"
        """Where its further runs are made."""
        self.runs: list[JudgedRun] = []
        self.teardown_report: pytest.TestReport | None = None
        self.findings: dict[CaseHistory, Finding] = {}
        """Every case that the test has judged, and how it stands so far."""
        self._checks_to_save: dict[CaseHistory, frozenset[str]] = {}
        """The checks of each case that need more outputs for the baseline that is being saved."""
        self._times_id_was_used: Counter[CaseId] = Counter()
        self._used_entry_keys: set[str] = set()

    @property
    def identity(self) -> TestIdentity:
        return self.records.identity

    @property
    def report(self) -> pytest.TestReport:
        """The first run's report, which is held back and in the end stands for all the runs."""
        return self.runs[0].report

    @property
    def stays_in_process(self) -> bool:
        """Whether its further runs are made in the process of its first run."""
        return self.drawn == "one process"

    @property
    def broken_case_count(self) -> int:
        return sum(1 for finding in self.findings.values() if finding.standing == "BROKEN")

    # Taking in a run.

    def add_run(self, run: JudgedRun) -> None:
        """Gives each case the output that this run had for it, and classifies the case again."""
        if not self.runs:
            self._note_first_question(run)
        elif self._asks_another_tests_question(run):
            run = JudgedRun.failed_to_run(self.identity, _PARAMETERS_WERE_SHUFFLED)
        self.runs.append(run)

        cases = group_into_cases(
            replace(judgement, record=self.records.must_pass.enforce(judgement.record))
            for judgement in run.judgements
        )
        histories = match_histories(list(self.findings), cases, self._question_may_vary)
        for judgements, history in zip(cases, histories, strict=True):
            if history:
                self._add_output(history, judgements)
            elif self._may_start_a_case(judgements):
                self._add_output(self._start_case(judgements[0].record), judgements)
            else:
                for judgement in judgements:
                    record_separately(judgement, self.records, run_number=len(self.runs))

    def _first_question(self, run: JudgedRun) -> str | None:
        """Returns the first question that the run judged, if the test is known by its position."""
        if self.identity.is_numbered and run.judgements:
            return run.judgements[0].record.case
        return None

    def _note_first_question(self, first_run: JudgedRun) -> None:
        if question := self._first_question(first_run):
            self.state.first_questions.add((without_parameters(self.identity.node_id), question))

    def _asks_another_tests_question(self, run: JudgedRun) -> bool:
        """Returns whether a further run got the parameters of another test of the same function."""
        question = self._first_question(run)
        if not question or any(case.first_record.case == question for case in self.findings):
            return False
        return (without_parameters(self.identity.node_id), question) in self.state.first_questions

    def _question_may_vary(self, case: CaseHistory) -> bool:
        """Returns whether another question under this case's id is the same case, not a new one."""
        if self.is_marked or self.state.saving is SaveMode.SAVE:
            return True
        if not case.baseline_checks:
            return bool(self.findings[case].undecided or self._checks_to_save[case])
        return _varying_part(case) == "question"

    def _may_start_a_case(self, judgements: CaseJudgements) -> bool:
        """Returns whether judgements that continue no case are a new case of this test."""
        # What a shared fixture judges belongs to the test that set it up in the first round.
        if judgements[0].is_from_shared_fixture and len(self.runs) > 1:
            return False
        return any(judgement.fresh_series for judgement in judgements)

    def _start_case(self, first_record: Record) -> CaseHistory:
        case_id = self.records.id_with_repeat(first_record)
        self._times_id_was_used[case_id] += 1
        unique_id = case_id.nth("again", self._times_id_was_used[case_id])
        return CaseHistory(str(unique_id), first_record)

    def _add_output(self, case: CaseHistory, judgements: CaseJudgements) -> None:
        state = self.state
        check_count_before = len(case.first_series)
        case.add(judgements, run_number=len(self.runs))
        if len(case.first_series) > check_count_before:
            self._look_up_in_baseline(case)
        if state.baseline.can_confirm:
            finding = classify(case.baseline_checks, case.outputs, state.rule_for_new_checks)
        else:
            finding = Finding()
        self.findings[case] = finding
        self._checks_to_save[case] = checks_to_draw(
            case.outputs, case.baseline_checks, state.outputs_per_entry, state.saving
        )

    def _look_up_in_baseline(self, case: CaseHistory) -> None:
        """Finds the baseline's entries for those checks of the case that have none yet."""
        unmatched_series = tuple(
            replace(series, name=name)
            for name, series in case.first_series.items()
            if name not in case.baseline_checks
        )
        record = replace(case.first_record, id=case.id, series=unmatched_series)
        found = self.state.claim_checks(
            self.records.with_test_fields(record), self._used_entry_keys
        )
        case.baseline_checks |= found
        self._used_entry_keys |= {check.entry.key for check in found.values()}

    # What the test needs next.

    def undecided_checks(self) -> dict[CaseHistory, frozenset[str]]:
        """Returns the names of the checks that need another output and may yet get one, by case.

        There are none after a run that was skipped, crashed or failed some other assertion.
        """
        if self.runs[-1].ending not in (Ending.PASSED, Ending.FAILED_VERDICTS):
            return {}
        undecided = {}
        for case, finding in self.findings.items():
            wanted = finding.undecided | self._checks_to_save[case]
            if names := frozenset(name for name in wanted if self._may_be_judged_again(case, name)):
                undecided[case] = names
        return undecided

    def _may_be_judged_again(self, case: CaseHistory, check_name: str) -> bool:
        """Returns False for a check that first came too late, or that has stopped coming.

        Without these limits, a test that judges something else in every run would be run for ever.
        """
        run_numbers = case.run_numbers[check_name]
        came_in_time = (
            check_name in case.baseline_checks or run_numbers[0] <= self.state.outputs_per_entry
        )
        runs_without_it = len(self.runs) - run_numbers[-1]
        return came_in_time and runs_without_it < _MAX_RUNS_WITHOUT_CHECK

    def needs_outputs_for_baseline(self) -> bool:
        """Returns whether the baseline that is being saved needs more outputs from this test."""
        undecided = self.undecided_checks()
        return any(names & self._checks_to_save[case] for case, names in undecided.items())

    def confirmable_entries(self) -> list[BaselineEntry]:
        """Returns the baseline's entries that the test's failures are confirmed against."""
        checks = (check for case in self.findings for check in case.baseline_checks.values())
        return [check.entry for check in checks if check.entry.confirmable]

    def plan_next_run(self) -> RunPlan:
        """Returns the plan that tells the next run which checks to judge, with how many votes."""
        undecided = self.undecided_checks()
        decided: dict[CheckSignature, Series] = {}
        needing_a_verdict: dict[CheckSignature, VotingMode] = {}
        needing_all_votes: dict[CheckSignature, VotingMode] = {}
        for case in self.findings:
            for name, series in case.first_series.items():
                signatures = [
                    check_signature(case.first_record, series, None),
                    check_signature(case.first_record, series, _varying_part(case)),
                ]
                if series.outcome and name not in undecided.get(case, ()):
                    decided |= dict.fromkeys(signatures, _without_cost(series))
                elif only_needs_a_verdict(case.baseline_checks.get(name), self.state.saving):
                    needing_a_verdict |= dict.fromkeys(signatures, "until certain")
                else:
                    needing_all_votes |= dict.fromkeys(signatures, "all")
        return RunPlan(
            identity=self.identity,
            run_number=len(self.runs) + 1,
            is_marked=self.is_marked,
            # If two checks share a signature, both get all their votes if either needs them.
            undecided=needing_a_verdict | needing_all_votes,
            decided=decided,
        )

    # After the last run.

    def identity_for_baseline(self) -> TestIdentity:
        """Returns the identity under which the test's cases are recorded.

        If a parameter holds an output, the lasting id differs in each process, so the node id is
        used instead. If the node id differs too, the test keeps an id that no session will share.
        """
        own = self.identity
        in_rounds = [run.identity_in_round for run in self.runs if run.identity_in_round]
        differing = [other for other in in_rounds if other.lasting_id != own.lasting_id]
        if differing and all(other.node_id == own.node_id for other in differing):
            return replace(own, lasting_id=own.node_id)
        return own

    def final_record(self, case: CaseHistory) -> Record:
        """Returns the case's record, with all its outputs and its standing."""
        finding = self.findings[case]
        if self.runs[0].ending is Ending.SKIPPED and not finding.passed:
            finding = Finding()  # The author expects the test to fail, so the case has no standing.
        saving_rules = rules_for_new_entries(
            case.outputs, case.baseline_checks, self.state.outputs_per_entry, self.state.saving
        )
        rules = {**finding.rules, **saving_rules}
        record = replace(case_record_from_runs(case.outputs, rules), drawn=self.drawn)
        if case.baseline_checks and not _varying_part(case):
            # The case found its entries by its first context, and the gate must find the same.
            record = replace(record, variant=case.first_record.variant)
        return finding.applied_to(record)


def _varying_part(case: CaseHistory) -> VaryingPart:
    """Returns the part of the case that changed between runs when the baseline was drawn."""
    entries = [check.entry for check in case.baseline_checks.values()]
    if any(entry.case is None for entry in entries):
        return "question"
    for entry in entries:
        # An older entry also fits any context if its case has none, which is no sign of change.
        if entry.context_varies or (entry.fits_any_context and case.first_record.variant):
            return "context"
    return None


def _without_cost(series: Series) -> Series:
    """Returns a copy of the votes that cost nothing, so that reusing them counts nothing twice."""
    trials = (replace(vote, cost=0.0, requests=0, cached=0, saved=None) for vote in series.trials)
    return replace(series, trials=tuple(trials))
