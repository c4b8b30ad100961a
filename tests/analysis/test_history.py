import os
import shutil
from pathlib import Path

import pytest

from deepeval_multirun import ConfigError, save_results
from deepeval_multirun.analysis.history import read_history
from deepeval_multirun.results import to_records
from tests.analysis.simulated import sampled, saved_runs
from tests.support.programs import ROOT
from tests.support.records import counted, voted


def flips(*runs):
    history = read_history(saved_runs(*runs))
    return {check.last.entry.id: dict(check.flips) for check in history.checks if check.flips}


def course(story):
    """A word for each run: its output's name, and + to pass, - to fail or ~ to fail narrowly."""
    votes = {"+": [1] * 5, "-": [0] * 5, "~": [1, 1, 0, 0, 0]}
    runs = ([voted("a", votes[word[-1]], text=word[:-1])] for word in story.split())
    (check,) = read_history(saved_runs(*runs)).checks
    named = check.category in ("broke", "mended")
    return (check.category, check.streak.failures[0].run_number) if named else check.category


@pytest.mark.parametrize(
    ("story", "expected"),
    [
        # The judge wavers on one output, unless its new verdict lasts.
        ("A+ A+ A-", "flaky"),
        ("A+ A- A+ A+", "flaky"),
        ("A- A+ A+", "flaky"),
        ("A+ B+ A-", "flaky"),
        ("A+ A+ B- B+", "flaky"),
        ("A+ A- A- A-", ("broke", 2)),
        ("A- A- A- A+", ("mended", 1)),
        # Its wavering is not held against a new output.
        ("A+ A- A+ A- A+ B-", ("broke", 6)),
        ("A+ A- B-", ("broke", 3)),
        ("A+ A- A+ B- A+", ("mended", 4)),
        ("A+ B~ C+ D-", ("broke", 4)),
        ("A+ B~ C-", ("broke", 3)),
        # A new output that fails is a break, even on close votes.
        ("A+ B~", ("broke", 2)),
        ("A+ B~ B-", ("broke", 2)),
        ("A+ B- C-", ("broke", 2)),
        ("A+ B- A+", ("mended", 2)),
        ("A+ B- C- D+", ("mended", 2)),
        ("A+ B- A+ A+ C-", ("broke", 5)),
        # An application that slips now and then must fail for longer.
        ("A+ B- A+ A+ B-", "flaky"),
        ("A+ B- C+ D-", "flaky"),
        ("A+ B- C+ D- E+", "flaky"),
        ("A+ B- C+ D- E- F-", ("broke", 4)),
        ("A+ B- C+ D- E- F- G+", ("mended", 4)),
        # The latest failures decide.
        ("A+ A+ B- A+ A- A+", "flaky"),
        ("A- B-", "failing"),
    ],
)
def test_the_course_of_a_check_and_the_run_that_is_blamed(story, expected):
    assert course(story) == expected


def test_another_judge_that_fails_the_same_output_is_no_wavering():
    runs = [voted("a", [1])], [voted("a", [0], judge="another")]
    (check,) = read_history(saved_runs(*runs)).checks
    assert (check.category, check.streak.cause) == ("broke", "setup")


def test_a_confirmed_break_stays_one_after_the_baseline_accepts_it():
    runs = [("PASSED", 1), ("BROKEN", 0), ("KNOWN", 0)]
    paths = saved_runs(*([voted("a", [score], standing=word)] for word, score in runs))
    assert [check.category for check in read_history(paths).checks] == ["broke"]


def test_an_output_that_is_drawn_again_is_no_new_output():
    passed, failed = to_records(voted("a", [score]) for score in (1, 0))
    assert flips([sampled("a", [passed])], [sampled("a", [failed] * 5)]) == {"a": {"judge": 1}}


def test_runs_come_in_order_of_time_with_their_totals():
    paths = saved_runs([voted("a", [1] * 5)], [voted("a", [0]), voted("b", [1])], [])
    first, second = read_history([paths[1], paths[0], paths[1].resolve()]).runs
    assert (first.path, first.totals["total_cost"], first.commit) == (paths[0], 0.005, "c0ffee0")
    assert second.totals["overall_pass_rate"] == 0.5


def test_times_are_compared_in_utc():
    first, second = saved_runs([voted("a", [1])], [voted("a", [0])])
    text = first.read_text("utf-8")
    first.write_text(text.replace("01T00:00:00+00:00", "01T23:00:00-05:00"), "utf-8")
    assert [run.path for run in read_history([first, second]).runs] == [second, first]
    first.write_text(text.replace("2025-01-01T00:00:00+00:00", "noon"), "utf-8")
    with pytest.raises(ConfigError, match=r"time='noon' \(run0.jsonl\)"):
        read_history([first])


def test_each_flip_has_its_cause():
    def run(score, **changed):
        return [
            voted("a", [score], **changed),
            voted("steady", [1]),
            counted("rate", score * 20, 20),
        ]

    found = flips(run(1), run(0), run(1, text="New."), run(0, text="New.", judge="another"))
    assert found == {"a": {"judge": 1, "output": 1, "setup": 1}, "rate": {"unknown": 3}}


def test_sampled_outputs_are_the_same_in_any_order():
    def run(*outputs):
        return [sampled("a", to_records(voted("a", [s], text=text) for text, s in outputs))]

    found = flips(run(("x", 1), ("y", 1)), run(("y", 0), ("x", 1)), run(("x", 1), ("z", 1)))
    assert found == {"a": {"judge": 1, "output": 1}}


def test_a_case_is_followed_as_it_moves_and_through_runs_without_it():
    def run(*questions):
        return [
            voted(f"t.py::test[golden{place}]", [score], question=question, named=False)
            for place, (question, score) in enumerate(questions)
        ]

    found = flips(run(("A", 1), ("B", 0)), run(("B", 0)), run(("C", 0), ("B", 0), ("A", 0)))
    assert found == {"t.py::test[golden2]": {"judge": 1}}


def test_an_error_is_no_flip():
    down = voted("a", [0], outcome=None, error="down", series=())
    assert flips([voted("a", [1])], [down], [voted("a", [1])]) == {}


def test_version_1_files_count_without_the_split():
    old = Path(shutil.copy(ROOT / "tests/samples/results-v1.jsonl", "old.jsonl"))
    os.utime(old, (1e9, 1e9))
    new = saved_runs([voted("remboursé", [1], metric="Correctness [GEval]")])
    history = read_history([*new, old])
    assert [run.path for run in history.runs] == [old, *new]
    assert [dict(check.flips) for check in history.checks if check.flips] == [{"unknown": 1}]
    assert history.notes == ["Ordered by the file's date, as no time is recorded: old.jsonl."]


def test_a_copy_of_a_run_counts_once_and_an_empty_run_counts():
    (path,) = saved_runs([voted("a", [1])])
    save_results([], "empty.jsonl")
    history = read_history([path, Path(shutil.copy(path, "same.jsonl")), Path("empty.jsonl")])
    assert [run.path.name for run in history.runs] == [path.name, "empty.jsonl"]
    assert history.notes[0] == "Left out as copies of another run: same.jsonl."
