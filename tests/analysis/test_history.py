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
    return {track.last.identity.id: dict(track.flips) for track in history.flipping}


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
    assert [dict(track.flips) for track in history.flipping] == [{"unknown": 1}]
    assert history.notes == ["Ordered by the file's date, as no time is recorded: old.jsonl."]


def test_a_copy_of_a_run_counts_once_and_an_empty_run_counts():
    (path,) = saved_runs([voted("a", [1])])
    save_results([], "empty.jsonl")
    history = read_history([path, Path(shutil.copy(path, "same.jsonl")), Path("empty.jsonl")])
    assert [run.path.name for run in history.runs] == [path.name, "empty.jsonl"]
    assert history.notes[0] == "Left out as copies of another run: same.jsonl."
