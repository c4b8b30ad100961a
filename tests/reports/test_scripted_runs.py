"""`history` and `diff` on the results of real pytest runs, with a simulated judge."""

import pytest

from deepeval_multirun import compare_results
from deepeval_multirun.analysis.history import read_history
from tests.support.confirming import command
from tests.support.programs import ROOT
from tests.support.scripted_runs import run_all


@pytest.mark.parametrize("varies", [False, True], ids=["steady", "reworded"])
@pytest.mark.parametrize("confirm", [False, True], ids=["plain", "confirmed"])
def test_wavering_is_told_from_a_break(suite, server, confirm, varies):
    def run_pytest(*flags):
        suite.runpytest("-o", f"pythonpath={ROOT}", *flags)

    run_all(run_pytest, server, confirm=confirm, varies=varies)

    tracks = read_history(suite.path.glob("run?.jsonl")).checks
    assert {track.last.metric for track in tracks} == {"Correctness [GEval]"}
    assert {track.last.entry.id: track.category for track in tracks} == {
        "wavered_earlier": "broke",
        "wavered_last": "broke",
        "mended": "mended",
        "mended_at_once": "mended",
        # With no repeated output and no confirming, two single failures look like two slips.
        "broke_again": "flaky" if varies and not confirm else "broke",
        "wavers": "flaky",
        "slips": "flaky",
        "known": "failing",
    }
    history = command("history " + " ".join(f"run{n}.jsonl" for n in range(1, 7))).output
    stories = {
        line.split(":")[0].strip(): story.strip()
        for line, story in zip(history.splitlines(), history.splitlines()[1:], strict=False)
    }
    for name in ("wavered_earlier", "wavered_last", "broke_again"):
        assert "failed in run 6 (run6.jsonl) on a new output." in stories[name].lower()
    assert stories["mended"].startswith("Failed in run 3 (run3.jsonl) on a new output")
    output = "a new output" if varies else "an earlier output"
    assert f"Passed in run 5 (run5.jsonl) on {output}" in stories["mended"]
    assert ("may be chance" in stories["mended_at_once"]) == (varies and not confirm)

    found = compare_results("run5.jsonl", "run6.jsonl")
    assert (found.verdict, found.wins, found.losses, found.ties) == ("INCONCLUSIVE", 2, 3, 4)
    assert [case.after.id for case in found.changed] == ["wavered_last", *["known"] * varies]
    verdicts = "flaky -> broken" if confirm else "failed in both runs"
    diff = command("diff run5.jsonl run6.jsonl").output
    assert f"{verdicts}, Correctness [GEval] 0.60 -> 0.10 (a new output failed)" in diff
