"""Keeping a baseline: one suite in a real Git repository, through a team's edits."""

import json
import re
import shlex
from collections import Counter
from pathlib import Path

import pytest

from deepeval_multirun import load_results
from deepeval_multirun.storage.baseline import read_baseline
from tests.support import programs
from tests.support.confirming import calls, command
from tests.support.programs import ROOT

SETTINGS = """
[tool.pytest.ini_options]
asyncio_default_fixture_loop_scope = "function"
multirun = true
multirun_confirm = true
multirun_baseline = "base.json"
"""
SUITE = '''
import json, os, uuid, pytest
from pathlib import Path
from deepeval import assert_test
from deepeval.dataset import Golden
from deepeval.test_case import LLMTestCase
from tests.support.judges import NamedJudge, SyncOnlyMetric, geval

class Tool(SyncOnlyMetric):
    __name__ = "Right tool"

def answer(question):
    """By its script, whose last letter repeats. With "f" it calls the wrong tool."""
    with Path("calls").open("a") as calls:
        calls.write(question + " ")
    script = json.loads(os.environ["SCRIPTS"]).get(question, "p")
    letter = script[min(Path("calls").read_text().split().count(question), len(script)) - 1]
    return f"{letter} {uuid.uuid4()}"

JUDGE, SCORE = os.environ.get("JUDGE", "simulated 0.9").split()
CORRECTNESS = geval(NamedJudge(JUDGE, float(SCORE)))
METRICS = [Tool(lambda case: float(case.actual_output >= "p")), CORRECTNESS]
GOLDENS = [Golden(input=path.name) for path in sorted(Path("goldens").iterdir())]

@pytest.mark.parametrize("golden", GOLDENS)
def test_bot(golden):
    if golden.input in os.environ.get("SKIP", "").split():
        pytest.skip("There is no key.")
    name = golden.input if "NAMED" in os.environ else None
    case = LLMTestCase(
        name=name, input=golden.input, actual_output=answer(golden.input), tags=[golden.input[0]]
    )
    assert_test(case, METRICS)
'''
UPDATE, COMPLETE = "--multirun-update", "--multirun-complete"


@pytest.fixture
def run(suite, monkeypatch):
    def run(*flags, **scripts):
        monkeypatch.setenv("SCRIPTS", json.dumps(scripts))
        Path("calls").write_text("", "utf-8")
        return suite.runpytest("--multirun-results=r.jsonl", "-o", f"pythonpath={ROOT}", *flags)

    monkeypatch.setenv("MULTIRUN_NUM_RUNS", "1")
    (suite.path / "tox.ini").unlink()
    suite.makepyprojecttoml(SETTINGS)
    suite.makepyfile(test_it=SUITE)
    Path("goldens").mkdir()
    add("hours", "refund", "sizes")
    return run


def add(*goldens):
    for golden in goldens:
        Path("goldens", golden).touch()


def standings():
    return {each.record.input: each.standing for each in load_results("r.jsonl")}


def lines():
    return Path("base.json").read_text("utf-8").splitlines()


def changes(result):
    """The kind of each change that was printed, in order."""
    kinds = "No longer watched|Weakened|Removed|Added[^:]*|Now watched|Drawn again|Moved"
    return re.findall(rf"^({kinds}): ", result.stdout.str(), re.M)


def advised(result, lead):
    (command,) = re.findall(rf"{lead}: pytest (.*)", result.stdout.str())
    return shlex.split(command)


def git(*arguments):
    who = "-c", "user.name=A test", "-c", "user.email=test@example.invalid"
    return programs.run(programs.program("git"), *who, *arguments)


def commit():
    """Gives the lines that the baseline gained and lost."""
    git("add", "base.json", "goldens")
    gained, lost, _ = git("diff", "--cached", "--numstat", "base.json").stdout.split() or (0, 0, 0)
    git("commit", "-m", "An edit")
    return int(gained), int(lost)


def test_a_baseline_stays_true_through_a_teams_edits(run, monkeypatch):
    git("init", "-b", "main")
    first = run(*advised(run(), "Make one with"), sizes="f")
    assert (first.ret, changes(first)) == (0, ["Added, but not watched", *["Added"] * 5])
    assert max(map(len, lines())) < 250
    commit()

    # Nothing has changed, so an update is one run. A check that is not watched is listed.
    unchanged = run(UPDATE, hours="fp", sizes="f")
    unchanged.stdout.fnmatch_lines(["*base.json needed no change.", "*can watch 5 of 6 checks."])
    assert (calls(), commit()) == ({"hours": 3, "refund": 1, "sizes": 1}, (0, 0))
    run(sizes="f").stdout.fnmatch_lines(
        ["Known to fail (1):", "*golden2*Right tool 0 of 1*", "Watching 5 of 6 checks."]
    )

    # A golden that is put first is not red for one unlucky output, and takes no other's line.
    add("address")
    assert (run(address="fp", sizes="f").ret, standings()["address"]) == (0, "NEW")
    run(UPDATE, "-k", "golden0")
    assert (calls(), commit()) == ({"address": 5}, (2, 0))

    # Two branches each add a golden, at the same place in the list.
    for branch in ("tracking", "warranty"):
        git("checkout", "-b", branch, "main")
        add(branch)
        run(UPDATE, sizes="f")
        assert commit() == (2, 0)
    git("checkout", "main")
    git("merge", "tracking")
    git("merge", "warranty")
    both_sides = [line for line in lines() if not line.startswith(("<<<<", "====", ">>>>"))]
    Path("base.json").write_text("\n".join([*both_sides, ""]), "utf-8")
    commit()
    run(COMPLETE, sizes="f").stdout.fnmatch_lines(["Watching 11 of 12 checks.", "*5 passed*"])

    # Deleting a golden costs one run, and two lines of the diff.
    Path("goldens/hours").unlink()
    incomplete = run(COMPLETE, sizes="f")
    assert (incomplete.ret, command("gate base.json r.jsonl --complete").exit_code) == (1, 2)
    updated = run(*advised(incomplete, "up to date, run"), sizes="f")
    assert (updated.ret, changes(updated), calls().total()) == (0, ["Removed"] * 2, 5)
    assert (commit()[1], command("gate base.json r.jsonl --complete").exit_code) == (2, 0)

    # A mended check is watched again after ten passes in a row, and not before.
    mended = advised(run(), "up to date, run")
    assert (changes(run(*mended, sizes="p" * 9 + "f")), calls()["sizes"]) == ([], 10)
    assert (changes(run(*mended)), commit()) == (["Now watched"], (1, 1))

    # Names change no count.
    monkeypatch.setenv("NAMED", "1")
    run(refund="fp").stdout.fnmatch_lines(["GREEN: * passed, 1 flaky. No regression*"])
    assert (changes(run(UPDATE)), calls().total(), commit()) == (["Moved"] * 10, 5, (10, 10))

    # A drop is never written by an update. Accepting it says what is no longer watched.
    broken = run(UPDATE, refund="f")
    assert (broken.ret, standings()["refund"], commit()) == (1, "BROKEN", (0, 0))
    accepted = run(*advised(broken, "accept it with"), refund="pf")
    accepted.stdout.fnmatch_lines(["No longer watched: refund::Tool, 5 of 5 -> 1 of 5"])
    assert (accepted.ret, calls(), commit()) == (0, {"refund": 5}, (1, 1))

    # A check that must pass is red, though it is known to fail.
    assert run(refund="f").ret == 0
    assert run("--multirun-must-pass=right tool", refund="f").ret == 1

    # A lenient new judge is not taken for the old one, and a harsh one breaks nothing.
    monkeypatch.setenv("JUDGE", "lenient 1")
    run().stdout.fnmatch_lines(["Watching 4 of 10*", "Not watched, as its judge changed from sim*"])
    assert run(COMPLETE).ret == 1
    monkeypatch.setenv("JUDGE", "harsh 0")
    assert (run().ret, set(standings().values())) == (1, {"NEW"})
    assert "judge changed from simulated to harsh" in load_results("r.jsonl")[0].record.why
    assert changes(run(UPDATE, refund="f")) == ["No longer watched"] * 5
    monkeypatch.setenv("JUDGE", "harsher 0")
    assert (run().ret, set(standings().values())) == (0, {"KNOWN"})


@pytest.mark.parametrize("workers", ["-n0", pytest.param("-n1", marks=pytest.mark.slow)])
@pytest.mark.parametrize("ids", ["None", "range(len(GOLDENS))"])
def test_a_test_that_is_skipped_or_deselected_has_not_gone(suite, run, monkeypatch, workers, ids):
    suite.makepyfile(test_it=SUITE.replace('"golden", GOLDENS', f'"golden", GOLDENS, ids={ids}'))
    run(UPDATE)
    saved = lines()
    add("address")
    monkeypatch.setenv("SKIP", "hours refund sizes")
    assert changes(run(UPDATE, workers)) == ["Added"] * 2
    incomplete = run(COMPLETE, workers)
    incomplete.stdout.fnmatch_lines(["Incomplete: * of the baseline's 8 checks could not be*"])
    monkeypatch.delenv("SKIP")
    chosen = run(UPDATE, COMPLETE, workers, "-k", "1]")
    assert (incomplete.ret, chosen.ret, changes(chosen), calls()) == (1, 0, [], {"hours": 1})
    assert set(saved) < set(lines())


def test_a_file_that_skips_itself_is_incomplete_and_one_that_is_deleted_has_gone(suite, run):
    suite.makepyfile(test_other="def test_it(): pass")
    run(UPDATE)
    suite.makepyfile(test_it="import pytest\npytest.skip('No key.', allow_module_level=True)")
    assert (run().ret, run(COMPLETE).ret, changes(run(UPDATE))) == (0, 1, [])
    assert run(COMPLETE, "test_other.py").ret == 0
    Path("test_it.py").unlink()
    assert changes(run(UPDATE)) == ["Removed"] * 6


def test_goldens_that_share_their_input_keep_their_own_lines(suite, run):
    twins = 'Golden(input="refund", additional_metadata={"for": path.name})'
    test = SUITE.replace("Golden(input=path.name)", twins)
    suite.makepyfile(
        test_it=test.replace("answer(golden.input)", 'answer(golden.additional_metadata["for"])')
    )
    run(UPDATE, hours="f")
    add("address")
    result = run(hours="f", sizes="f")
    result.stdout.fnmatch_lines(
        ["RED: 1 broken. Also 2 passed, 1 known to fail.", "Watching 5 of 8 checks."]
    )
    assert changes(run("--multirun-accept", "-k", "golden3", sizes="f")) == ["No longer watched"]
    run(hours="f", sizes="f").stdout.fnmatch_lines(["GREEN: 2 passed, 2 known to fail*"])


def test_a_new_setting_does_not_take_the_line_of_its_sibling(suite, run):
    def with_settings(*settings):
        parametrized = f'@pytest.mark.parametrize("top_k", {settings})\ndef test_bot(top_k):\n'
        head = SUITE.partition("@pytest.mark.parametrize")[0]
        body = '    assert_test(LLMTestCase(input="?", actual_output=answer("?")), METRICS)'
        suite.makepyfile(test_it=head + parametrized + body)

    with_settings(1, 2)
    run(UPDATE)
    with_settings(1, 2, 3)
    assert changes(run(UPDATE, "-k", "[3]")) == ["Added"] * 2


def test_an_update_that_judges_nothing_drops_nothing(suite, run):
    # Run side by side, DeepEval would make each metric anew, which ours does not allow.
    suite.makepyfile(test_it=SUITE.replace("case, METRICS)", "case, METRICS, run_async=False)"))
    run(UPDATE)
    result = run(UPDATE, COMPLETE, "-o", "multirun=false")
    result.stdout.fnmatch_lines(["Incomplete: 6 of*", "*votes only under --multirun."])
    assert (result.ret, changes(result)) == (1, [])


def test_a_golden_that_always_skips_keeps_no_deleted_sibling(run, monkeypatch):
    monkeypatch.setenv("SKIP", "sizes")
    run(UPDATE)
    Path("goldens/hours").unlink()
    assert changes(run(UPDATE)) == ["Removed"] * 2
    for golden in Path("goldens").iterdir():  # As if the dataset had failed to load.
        golden.unlink()
    assert changes(run(UPDATE)) == []


def test_an_update_from_a_lower_folder_keeps_the_lines_that_it_cannot_see(suite, run, monkeypatch):
    marked = "import pytest\n@pytest.mark.llm\ndef test_it(): pass"
    suite.makepyfile(**{"t/x/test_x": marked, "t/y/test_y": marked})
    run(UPDATE, "t")
    monkeypatch.chdir("t/x")
    result = run(UPDATE, "--rootdir=.", "--multirun-baseline=../../base.json")
    assert changes(result) == ["Moved"]


def test_a_context_that_is_added_is_an_edit_and_one_that_varies_is_none(suite, run):
    def with_context(context):
        suite.makepyfile(test_it=SUITE.replace("name=name,", f"name=name, context={context},"))

    run(UPDATE)
    with_context("['A policy.']")
    run(refund="f").stdout.fnmatch_lines(
        ["RED: 1 failed*", "What to do: Mend the application or the new*"]
    )
    with_context("[['sun', 'rain'][len(list(Path().glob('?.jsonl'))) % 2]]")
    for number in range(4):
        run(f"--multirun-results={number}.jsonl")
    command("save-baseline runs.json 0.jsonl 1.jsonl 2.jsonl 3.jsonl")
    run("--multirun-baseline=runs.json", COMPLETE).assert_outcomes(passed=3)


def test_a_context_that_differs_only_in_a_further_run_loses_no_line(suite, run):
    retried = "'fp' in os.environ['SCRIPTS'] and len(Path('calls').read_text().split()) > 1"
    suite.makepyfile(test_it=SUITE.replace("tags=[", f"context=[str({retried})], tags=["))
    run(UPDATE)
    result = run(UPDATE, COMPLETE, "-k", "golden1", refund="fp")
    assert (result.ret, changes(result), standings()) == (0, [], {"refund": "FLAKY"})


def test_a_test_that_calls_evaluate_app_is_updated_and_accepted_too(suite, run, monkeypatch):
    test = """
from deepeval_multirun import MultiRunEvaluator

def test_bot():
    app = lambda golden: answer(golden.input)
    MultiRunEvaluator().evaluate_app(app, GOLDENS, METRICS, baseline="base.json")
"""
    suite.makepyfile(test_it=SUITE.partition("@pytest.mark.parametrize")[0] + test)
    run(UPDATE, "-W", "ignore")
    accept = advised(run(refund="f"), "accept it with")
    assert changes(run(*accept, refund="f")) == ["No longer watched"]
    monkeypatch.setenv("JUDGE", "another 0.9")
    assert sorted(changes(run(UPDATE))) == ["Drawn again"] * 3 + ["Now watched"]


def test_the_advice_in_a_shard_is_for_the_whole_suite(run):
    run(UPDATE)
    accept = advised(run("--splits", "3", "--group=2", refund="f"), "accept it with")
    assert changes(run(*accept, refund="f")) == ["No longer watched"]


def test_an_edited_golden_replaces_its_lines_however_it_is_saved(run):
    run(UPDATE)
    for old, new, flag in [
        ("sizes", "size", UPDATE),
        ("size", "shoes", "--multirun-save-baseline=base.json"),
    ]:
        Path("goldens", old).rename(f"goldens/{new}")
        assert changes(run(flag)) == ["Removed"] * 2 + ["Added"] * 2


def test_an_edited_expected_output_is_told_as_one_change(suite, run):
    expecting = SUITE.replace("name=name,", "name=name, expected_output='Yes.',")
    suite.makepyfile(test_it=expecting)
    run(UPDATE)
    suite.makepyfile(test_it=expecting.replace("Yes.", "Yes. "))
    edited = run(UPDATE, "-k", "golden1", refund="f")
    assert changes(edited) == ["No longer watched", "Drawn again"]
    edited.stdout.fnmatch_lines(['*Tool ("refund"), 5 of 5 -> 0 of 5, as its case was edited'])


def test_a_list_shows_the_check_that_put_its_case_there(suite, run):
    suite.makepyfile(test_it=SUITE.replace("(case, METRICS)", "(case, METRICS[::-1])"))
    run(UPDATE, sizes="f")
    shown = run(hours="fp").stdout
    shown.fnmatch_lines(["Flaky (1):", "*Right tool 2 of 3 outputs"], consecutive=True)
    shown.fnmatch_lines(["*but passed this time (1):", "*Right tool 1 of 1*"], consecutive=True)


def test_gate_does_not_pass_a_run_that_was_cut_short(suite, run):
    run(UPDATE)
    suite.makepyfile(test_it=SUITE.replace("pytest.skip", "pytest.exit"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SKIP", "sizes")
        run()
    shown = command("gate base.json r.jsonl")
    assert (shown.exit_code, "cut short" in shown.output) == (2, True)


def test_a_new_metric_is_drawn_and_the_others_are_judged_once(suite, run):
    run(UPDATE)
    suite.makepyfile(
        test_it=SUITE.replace("METRICS = [", "METRICS = [SyncOnlyMetric(lambda _: 1), ")
    )
    result = run(UPDATE)
    assert changes(result) == ["Added"] * 3
    result.stdout.fnmatch_lines([f"Spent: {3 * (5 + 1 + 1)} judge requests*"])


def test_reliable_is_four_in_five_at_any_size(run):
    result = run(
        UPDATE, "--multirun-samples=15", "-k", "golden0 or golden1", hours="fffp", refund="ffffp"
    )
    result.assert_outcomes(passed=1, xfailed=1)
    result.stdout.fnmatch_lines(["Confirming can watch 3 of 4 checks."])


def test_a_baseline_from_ordinary_runs(run, monkeypatch):
    run(UPDATE)
    for number in range(6):
        if number == 2:
            add("address")
        plain = ["-o", "multirun_confirm=false"] if number == 3 else []
        run(f"--multirun-results={number}.jsonl", *plain, hours="fp" if number < 2 else "p")
    assert command("save-baseline base.json 0.jsonl").exit_code == 2
    saved = command("save-baseline base.json " + " ".join(f"{n}.jsonl" for n in range(6)))
    assert saved.output.startswith(
        'No longer watched: test_it.py::test_bot[golden1]::Tool ("hours"), 5 of 5 -> 4 of 6'
    )
    counts = Counter((line.k, line.n) for line in read_baseline(Path("base.json")).values())
    assert counts == {(6, 6): 5, (4, 6): 1, (4, 4): 2}
    assert (run(COMPLETE, refund="f").ret, standings()["refund"]) == (1, "BROKEN")

    monkeypatch.setenv("JUDGE", "another 0.9")
    for number in (6, 7):
        run(f"--multirun-results={number}.jsonl")
    thin = command("save-baseline base.json 5.jsonl 6.jsonl 7.jsonl")
    assert (
        'Weakened: test_it.py::test_bot[golden2]::Tool ("refund"), 6 of 6 -> 3 of 3' in thin.output
    )
    sizes = {(line.metric, line.n) for line in read_baseline(Path("base.json")).values()}
    assert sizes == {("righttool", 3), ("correctness[geval]", 2)}


@pytest.mark.parametrize("name", ["Right tool", "Tool", " TOOL ", "r"])
def test_one_failed_verdict_of_a_check_that_must_pass_is_red(run, name):
    run(UPDATE)
    result = run(f"--multirun-must-pass={name}", "--multirun-min-pass-rate=0", refund="fp")
    result.assert_outcomes(passed=2, failed=1)
    result.stdout.fnmatch_lines(
        ["RED: 1 failed. Also 2 passed.", "  Right tool must pass, so one failed verdict is red."]
    )
    assert (standings()["refund"], calls()["refund"]) == (None, 1)
    assert command("gate base.json r.jsonl").exit_code == 1


def test_must_pass_in_the_ini_file_in_gate_and_while_saving(suite, run):
    run(UPDATE)
    assert run(refund="fp").ret == 0
    gates = [
        command(f"gate base.json r.jsonl --must-pass {n}") for n in ("tool", "correctness", "tol")
    ]
    assert [each.exit_code for each in gates] == [1, 0, 2]

    suite.makepyprojecttoml(SETTINGS + 'multirun_must_pass = ["GEval", "r"]')
    assert run("-k", "golden0", hours="fp").ret == 0  # Only the baseline has the tag here.
    add("returns")
    saving = run(UPDATE, returns="ppfp")
    saving.stdout.fnmatch_lines(["*not saved, as a check that must pass failed."])
    misspelt = run("--multirun-must-pass=refunds")
    misspelt.stdout.fnmatch_lines(
        ["ERROR: --multirun-must-pass='refunds' (command line)*righttool*"]
    )
    assert (saving.ret, misspelt.ret) == (1, pytest.ExitCode.USAGE_ERROR)


def test_a_check_that_must_pass_is_red_even_if_its_test_catches_the_failure(suite, run):
    caught = "with contextlib.suppress(AssertionError): assert_test(case, METRICS)"
    suite.makepyfile(
        test_it="import contextlib" + SUITE.replace("assert_test(case, METRICS)", caught)
    )
    result = run("-o", "multirun_confirm=false", "--multirun-must-pass=tool", refund="f")
    result.stdout.fnmatch_lines(["FAILED multirun::must_pass*"])
    assert result.ret == 1


def test_a_marked_test_that_asks_for_every_run_or_must_pass_is_never_flaky(suite, run):
    marked = "@pytest.mark.llm({})\n@pytest.mark.parametrize"
    suite.makepyfile(test_it=SUITE.replace("@pytest.mark.parametrize", marked.format("")))
    run(UPDATE)
    assert run(refund="fp").ret == 0
    assert run("--multirun-must-pass=tool", refund="fp").parseoutcomes()["failed"] == 1
    every_run = marked.format("max_runs=3, min_passes=3")
    suite.makepyfile(test_it=SUITE.replace("@pytest.mark.parametrize", every_run))
    run(refund="pfp").assert_outcomes(passed=2, failed=1)
    assert calls() == {"hours": 3, "refund": 2, "sizes": 3}
    run("--multirun-accept", refund="f")
    assert changes(run(UPDATE)) == ["Now watched"]


def test_a_marked_test_is_not_blamed_for_a_new_judge(suite, run, monkeypatch):
    suite.makepyfile(
        test_it=SUITE.replace("@pytest.mark.par", "@pytest.mark.llm\n@pytest.mark.par")
    )
    run(UPDATE)
    monkeypatch.setenv("JUDGE", "harsh 0")
    run().stdout.fnmatch_lines(
        ["RED: 3 failed.", "  New, as its judge changed*", "Watching 0 of 3 checks."]
    )
    monkeypatch.delenv("JUDGE")
    stricter = "CORRECTNESS.threshold = 0.95\n"
    suite.makepyfile(test_it=Path("test_it.py").read_text("utf-8") + "\n" + stricter)
    run().stdout.fnmatch_lines(["RED: 3 failed.", "  New, as*"])


def test_the_advice_without_confirming_works_too(suite, run, monkeypatch):
    suite.makepyprojecttoml(SETTINGS.replace("multirun_confirm", "multirun_deterministic"))
    monkeypatch.setenv("MULTIRUN_NUM_RUNS", "5")
    run(*advised(run(), "Make one with"))
    accept = advised(run(refund="f"), "accept it with")
    assert changes(run(*accept, refund="f"))[0] == "No longer watched"
    run(refund="f").stdout.fnmatch_lines(["RED: 1 failed. Also 2 passed."])


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ([UPDATE], "*--multirun-update needs a baseline*"),
        (["--multirun-accept"], "*--multirun-accept needs a baseline*"),
        ([COMPLETE], "*--multirun-complete needs a baseline*"),
        ([UPDATE, "--multirun-accept"], "*both save the baseline*"),
        (["--multirun-must-pass= "], "*give a metric's name or a tag*"),
    ],
)
def test_options_that_cannot_be_used(suite, flags, complaint):
    result = suite.runpytest(*flags)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines([complaint])
