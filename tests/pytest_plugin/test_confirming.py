"""--multirun-confirm, on an application whose answers each test scripts.

pytester's own runs take plugins, so their rounds stay in one process, which is quick.
test_new_processes.py has what only a new process can show.
"""

from collections import Counter
from pathlib import Path

import pytest

from deepeval_multirun import load_results
from tests.support.confirming import (
    GATE,
    HEAD,
    PLAIN,
    SAVE,
    calls,
    command,
    scripted_runs,
    standings,
    standings_of_a_run_cut_short,
)


@pytest.fixture
def run(suite, monkeypatch):
    return scripted_runs(suite, monkeypatch)


@pytest.mark.parametrize(
    ("test", "workers"),
    [
        (PLAIN, "-n0"),
        (PLAIN, "-n1"),
        (
            HEAD + "@each\n@pytest.mark.asyncio\n"
            "async def test_it(question): multirun_assert_test(case(question), [METRIC])",
            "-n0",
        ),
        (
            HEAD + "@each\n@pytest.mark.llm\ndef test_it(question): assert answer(question) >= 'p'",
            "-n0",
        ),
    ],
    ids=["plain", "xdist", "async", "marked"],
)
def test_passed_flaky_known_and_broken(suite, run, test, workers):
    suite.makepyfile(test_it=test)
    saving = run(SAVE, c="pfpff")
    assert (saving.ret, calls()) == (0, dict.fromkeys("abcd", 5))
    saving.stdout.fnmatch_lines(
        ["Confirming can watch 3 of 4 checks.", "Not watched: *test_it?c?* (2 of 5)."]
    )

    gated = run(GATE, workers, b="ffp", c="f", d="f")
    gated.assert_outcomes(passed=2, xfailed=1, failed=1)
    assert standings() == ["PASSED", "FLAKY", "KNOWN", "BROKEN"]
    assert calls() == {"a": 1, "b": 5, "c": 1, "d": 5}
    gated.stdout.fnmatch_lines(["*BROKEN. Failed on 5 outputs in a row, after passing 5 of 5*"])
    assert command("gate base.json r.jsonl --complete").exit_code == 1
    assert command("save-baseline base.json r.jsonl").exit_code == 2


def test_crashes_and_plain_assertions_are_red_as_ever(suite, run):
    suite.makepyfile(test_it=PLAIN + "def test_plain(): assert answer('plain') >= 'p'")
    assert run(SAVE, c="f").ret == 0
    assert calls()["plain"] == 1
    run(GATE, a="xp", b="fxp", c="x", plain="fp").assert_outcomes(passed=1, failed=4)
    assert (standings(), command("gate base.json r.jsonl").exit_code) == ([None, "PASSED"], 2)
    run(SAVE, a="ppx").stdout.fnmatch_lines(["*not saved, as 1 test ended in an error*"])


def test_a_crash_in_a_marked_test_is_red(suite, run):
    marked = "@each\n@pytest.mark.llm\ndef test_it(question): assert answer(question) >= 'p'"
    suite.makepyfile(test_it=HEAD + marked)
    run(SAVE, c="f")
    run(GATE, a="xp", b="fxp", c="x").assert_outcomes(passed=1, failed=3)
    assert standings() == [None, None, None, "PASSED"]


def test_a_spent_budget_is_no_known_failure(suite, run, server, monkeypatch):
    judged = PLAIN.replace("[METRIC]", "[geval()]") + "from tests.support.judges import geval"
    suite.makepyfile(test_it=judged)
    monkeypatch.setenv("QUESTIONS", "a")
    server.script(0.1)
    assert run(SAVE, "--multirun-samples=2").ret == 0
    monkeypatch.setenv("MULTIRUN_MAX_REQUESTS", "1")
    run(GATE).assert_outcomes(failed=1)
    assert standings_of_a_run_cut_short() == [None]


def test_an_unchanged_output_stays_free(suite, run, server):
    judged = PLAIN.replace("[METRIC]", "[geval()]") + "from tests.support.judges import geval"
    suite.makepyfile(test_it=judged)
    for flag in (SAVE, GATE):
        assert run(flag, "--multirun-cache=cache", "-k", "[a]", a="P").ret == 0
        assert server.requests == 25


def test_a_new_case_that_fails_needs_four_passes_in_five(run, monkeypatch):
    run(SAVE, a="f")
    monkeypatch.setenv("QUESTIONS", "x y z b")
    run(GATE, x="fp", y="fpf").assert_outcomes(passed=3, failed=1)
    assert standings() == ["PASSED", "NEW", "NEW", "NEW"]
    assert calls() == {"x": 5, "y": 3, "z": 1, "b": 1}


def test_an_unchanged_output_needs_the_same_streak_and_is_said_to_be_unchanged(run, monkeypatch):
    run(SAVE, a="P")
    monkeypatch.setenv("GOOD", "p")
    result = run(GATE, a="P")
    result.assert_outcomes(passed=3, failed=1)
    result.stdout.fnmatch_lines(["BROKEN. Failed on 5*This very output passed in the baseline*"])
    assert calls()["a"] == 5


@pytest.mark.slow
def test_when_everything_breaks_ten_are_named(run, monkeypatch):
    monkeypatch.setenv("QUESTIONS", " ".join("abcdefghijkl"))
    monkeypatch.setenv("MULTIRUN_NUM_RUNS", "1")
    run(SAVE)
    monkeypatch.setenv("GOOD", "-")
    run(GATE, "--multirun-min-pass-rate=0").assert_outcomes(failed=12 + 1)
    assert (standings(), calls().total()) == (["BROKEN"] * 10 + [None] * 2, 10 * 5 + 2)


def test_a_known_failure_hides_no_later_case_of_its_test(suite, run):
    loop = "def test_it():\n    for each in 'abc': assert_test(case(each), [METRIC])"
    suite.makepyfile(test_it=HEAD + loop)
    run(SAVE, a="f")
    run(GATE, a="f", b="fp", c="pf").assert_outcomes(xfailed=1)
    assert standings() == ["KNOWN", "FLAKY", "PASSED"]
    run(GATE, a="f", c="f").assert_outcomes(failed=1)
    assert standings() == ["KNOWN", "PASSED", "BROKEN"]


def test_gating_and_saving_at_once(run):
    run(SAVE)
    before = Path("base.json").read_text("utf-8")
    run(GATE, SAVE, a="f").assert_outcomes(passed=3, failed=1)
    assert Path("base.json").read_text("utf-8") == before
    run(GATE, SAVE, a="fp").assert_outcomes(passed=4)
    assert '"k": 4, "n": 5' in Path("base.json").read_text("utf-8")


def test_an_older_baseline_works_as_ever_with_a_note(suite, run, monkeypatch):
    monkeypatch.setenv("SCRIPTS", "{}")
    suite.runpytest("--multirun", SAVE)
    result = run(GATE, a="fp")
    result.assert_outcomes(passed=3, failed=1)
    result.stdout.fnmatch_lines(["No failure was confirmed*", "To bring the * --multirun-update"])
    assert standings() == [None] * 4


def test_shards(run):
    def shards(flag, **scripts):
        for number, chosen in enumerate(["[a] or [b]", "[c] or [d]"]):
            files = f"--multirun-results={number}.jsonl", "--multirun-min-pass-rate=0.5"
            assert run(flag, "-k", chosen, *files, **scripts).ret == 0

    shards("--multirun-save-baseline=shard.json", d="f")
    assert "watch 3 of 4" in command("save-baseline base.json 0.jsonl 1.jsonl").output
    shards(GATE, d="f")
    whole = command("gate base.json 0.jsonl 1.jsonl --complete --min-pass-rate 0.75")
    assert (whole.exit_code, whole.output.count("judged cases passed")) == (0, 1)
    assert command("gate base.json 0.jsonl 1.jsonl --min-pass-rate 0.8").exit_code == 1
    lost = command("gate base.json 0.jsonl --complete")
    assert (lost.exit_code, "Incomplete: 2 of the baseline's 4" in lost.output) == (2, True)


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--multirun-confirm"], "*needs a baseline*"),
        (["--multirun-samples=3"], "*does nothing without --multirun-confirm*"),
        (["--multirun-confirm", SAVE, "--multirun-samples=1"], "*from 2 to*"),
        (["-o", "multirun_confirm=maybe"], "*multirun_confirm*"),
    ],
)
def test_options_that_cannot_be_used(suite, flags, complaint):
    result = suite.runpytest(*flags)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines([complaint])


@pytest.mark.skipif(pytest.version_tuple < (9,), reason="pytest 9 added the table")
@pytest.mark.parametrize("quote", ["", '"'])
def test_options_as_numbers_or_text_in_pytests_own_table(suite, monkeypatch, quote):
    monkeypatch.setenv("SCRIPTS", "{}")
    values = {"multirun": "true", "multirun_confirm": "true", "multirun_deterministic": "false"}
    values |= {"multirun_samples": 2, "multirun_min_pass_rate": 0.9, "llm_flaky_max_runs": 3}
    (suite.path / "tox.ini").unlink()
    lines = (f"{name} = {quote}{value}{quote}" for name, value in values.items())
    suite.makepyprojecttoml("\n".join(["[tool.pytest]", *lines]))
    suite.makepyfile(test_it=PLAIN)
    suite.runpytest(SAVE, "-k", "[a]").stdout.fnmatch_lines(["*minimum pass rate of 90%*"])
    assert calls() == {"a": 2}


def test_an_outage_on_one_metric_is_not_hidden_by_a_failure_of_another(suite, run, monkeypatch):
    second = "SECOND = SyncOnlyMetric(lambda case: 1 / (case.actual_output[0] != 'e'))"
    suite.makepyfile(test_it=PLAIN.replace("[METRIC]", "[METRIC, SECOND]") + second)
    monkeypatch.setenv("QUESTIONS", "a b")
    run(SAVE, "--multirun-samples=3", a="f")
    run(GATE, a="e", b="fep").assert_outcomes(failed=2)
    assert (standings(), command("gate base.json r.jsonl").exit_code) == ([None, None], 2)


def test_an_excused_failure_hides_no_other_failure_of_its_test(suite, run):
    tests = """
def test_then_an_assertion():
    assert_test(case("a"), [METRIC])
    assert answer("b") >= "p"

def test_expecting_it():
    with pytest.raises(AssertionError):
        assert_test(case("c"), [METRIC])
    assert_test(case("e"), [METRIC])

def test_giving_up_later():
    assert_test(each := case("g"), [METRIC])
    if each.actual_output[0] == "f":
        pytest.xfail()

@pytest.mark.xfail
def test_marked_xfail():
    assert_test(case("h"), [METRIC])

def test_skipping_the_second_time():
    if (each := case("d")).actual_output[0] == "s":
        pytest.skip()
    assert_test(each, [METRIC])
"""
    suite.makepyfile(test_it=HEAD + tests)
    assert run(SAVE, "--multirun-samples=3", c="f").ret == 0
    result = run(GATE, a="fp", b="fp", c="f", d="fs", g="f", h="f")
    result.assert_outcomes(passed=1, failed=3, xfailed=1)
    assert (calls()["e"], calls()["g"], calls()["h"]) == (1, 5, 1)


@pytest.mark.skipif(pytest.version_tuple < (9,), reason="pytest 9 added subtests")
def test_nor_a_crash_in_a_later_subtest(suite, run):
    test = "def test_it(subtests):\n  for each in 'ab':\n    with subtests.test():\n      "
    suite.makepyfile(test_it=HEAD + test + "assert_test(case(each), [METRIC])")
    assert run(SAVE, "--multirun-samples=3", a="f").ret == 0
    assert run(GATE, a="f", b="x").ret == 1


def test_cases_keep_their_outputs_in_any_order_and_with_a_call_for_each_metric(suite, run):
    test = """
from tests.support.judges import SimulatedJudge, geval
ORDER = ["a", "b"]

def test_it():
    ORDER.reverse()
    for each in map(case, ORDER):
        assert_test(each, [METRIC])
        assert_test(each, [geval(SimulatedJudge())])
"""
    suite.makepyfile(test_it=HEAD + test)
    run(SAVE).stdout.fnmatch_lines(["Confirming can watch 4 of 4 checks*"])
    run(GATE, a="f").assert_outcomes(failed=1)
    assert Counter(standings()) == {"PASSED": 1, "BROKEN": 1}
    run(GATE, a="fp").assert_outcomes(passed=1)


def test_a_persons_label_is_no_streak_and_no_report_overwrites_it(run):
    run(SAVE, "--multirun-samples=3", "-k", "[a]", a="P")
    output = load_results("r.jsonl")[0].record.samples[0].fingerprint
    row = f"test_it.py::test_it[a],fail,{output}"
    Path("labels.csv").write_text(f"id,label,fingerprint\n{row}\n", "utf-8")
    result = run(GATE, "--multirun-labels=labels.csv", "-k", "[a]", a="P")
    result.stdout.fnmatch_lines(
        ["RED: 1 failed.", "  A person's label fails this output, which had passed."]
    )
    assert (result.ret, calls()) == (1, {"a": 1})
    assert "would overwrite the labels" in command("report r.jsonl -o labels.csv").output


def test_a_golden_that_is_inserted_among_ids_of_the_users_turns_no_other(suite, run, monkeypatch):
    ids = 'QUESTIONS = os.environ["QUESTIONS"].split()\n'
    ids += '@pytest.mark.parametrize("question", QUESTIONS, ids=lambda q: f"n{QUESTIONS.index(q)}")'
    suite.makepyfile(test_it=PLAIN.replace("@each", ids))
    monkeypatch.setenv("QUESTIONS", "a b")
    run(SAVE, "--multirun-samples=3", a="f")
    monkeypatch.setenv("QUESTIONS", "z a b")
    run(GATE, a="f", b="fp").assert_outcomes(passed=2, xfailed=1)


def test_a_new_parameter_does_not_inherit_a_known_failure(suite, run, monkeypatch):
    suite.makepyfile(test_it=PLAIN.replace("case(question), [", "case('a'), ["))
    monkeypatch.setenv("QUESTIONS", "gpt4")
    run(SAVE, "--multirun-samples=3", a="f")
    monkeypatch.setenv("QUESTIONS", "gpt4 gpt5")
    run(GATE, a="f").assert_outcomes(xfailed=1, failed=1)


EACH_METRIC = """
from tests.support.judges import geval

class Judge(SimulatedJudge):
    def _request(self, prompt, schema):
        with Path("calls").open("a") as calls:
            calls.write("judge ")
        return super()._request(prompt, schema)

@each
def test_it(question):
    output = case(question)
    assert_test(output, [METRIC])
    for name in ("Tone", "Length"):
        assert_test(output, [geval(Judge(), name=name)])
"""


def test_a_loop_over_metrics_is_one_case_and_only_its_undecided_check_is_paid_for(suite, run):
    suite.makepyfile(test_it=f"{HEAD}from tests.support.judges import SimulatedJudge{EACH_METRIC}")
    run(SAVE).stdout.fnmatch_lines(["*It has 12 checks."])
    run(GATE, a="f", b="ffp").stdout.fnmatch_lines(["RED: 1 broken. Also 2 passed, 1 flaky."])
    assert (calls()["a"], calls()["judge"]) == (5, 4 * 2 * 5)
    broken = next(each.record for each in load_results("r.jsonl") if each.standing == "BROKEN")
    assert [(each.label, each.n) for each in broken.series] == [
        ("SyncOnlyMetric", 5),
        ("Tone [GEval]", 1),
        ("Length [GEval]", 1),
    ]
    assert command("gate base.json r.jsonl --complete").exit_code == 1


def test_a_loop_over_cases_pays_only_for_the_undecided_one(suite, run):
    loop = "def test_it():\n    for each in 'abc': assert_test(case(each), [METRIC])"
    suite.makepyfile(test_it=HEAD + loop)
    run(SAVE, a="f")
    run(GATE, a="f", b="ffp").stdout.fnmatch_lines([f"Spent: {3 * 5 + 4 * 3} judge requests*"])
    assert calls() == dict.fromkeys("abc", 5)


def test_a_case_that_is_first_reached_on_a_further_run_counts(suite, run, monkeypatch):
    test = """
def test_it():
    assert_test(plan := case("plan"), [METRIC])
    if plan.actual_output >= "p" and "FOLLOW" in os.environ:
        assert_test(case("follow"), [METRIC])
"""
    suite.makepyfile(test_it=HEAD + test)
    run(SAVE)
    monkeypatch.setenv("FOLLOW", "1")
    run(GATE, plan="fp", follow="f").assert_outcomes(failed=1)
    assert standings() == ["FLAKY", "NEW"]


def test_a_case_that_not_every_run_reaches_is_waited_for_but_not_for_ever(suite, run):
    test = """
def test_it():
    if answer("road") >= "p":
        assert_test(case("a"), [METRIC])
"""
    suite.makepyfile(test_it=HEAD + test)
    run(SAVE)
    run(GATE, road="pffp", a="fp").assert_outcomes(passed=1)
    run(GATE, road="pf", a="fp").assert_outcomes(failed=1)
    assert (standings(), calls()["road"]) == ([None], 1 + 5)


def test_a_question_that_quotes_an_earlier_reply_and_a_context_that_varies(suite, run):
    test = """
def test_it():
    assert_test(first := case("a"), [METRIC])
    assert_test(LLMTestCase(input=first.actual_output, actual_output=answer("b")), [METRIC])
    found = [str(uuid.uuid4())]
    assert_test(LLMTestCase(input="c", actual_output=answer("c"), context=found), [METRIC])
"""
    suite.makepyfile(test_it=HEAD + test)
    run(SAVE)
    run(GATE, a="fp").stdout.fnmatch_lines(
        ["GREEN: 2 passed, 1 flaky*", f"Spent: {3 * 5 + 2 * 3} judge requests*"]
    )
    run(GATE, b="f", c="ffp").assert_outcomes(failed=1)
    assert standings() == ["PASSED", "BROKEN", "FLAKY"]


def test_reruns_are_left_to_tests_that_judge_nothing(suite, run):
    suite.makepyfile(test_it=PLAIN + "def test_plain(): assert answer('plain') >= 'p'")
    run(SAVE, c="f")
    result = run(GATE, "--reruns=3", plain="fp", a="f", b="xfp", c="f")
    assert result.parseoutcomes().items() >= {"passed": 3, "failed": 1, "rerun": 2}.items()
    assert (standings(), calls()["c"]) == (["BROKEN", "FLAKY", "KNOWN", "PASSED"], 1)


def test_in_one_process_wide_fixtures_are_set_up_once(suite, run):
    fixtures = """
@pytest.fixture(scope="session", autouse=True)
def wide():
    answer("up")
    yield
    answer("down")

@pytest.fixture(autouse=True)
def narrow():
    yield
    answer("narrow")
"""
    suite.makepyfile(test_it=PLAIN + fixtures)
    run(SAVE, "--multirun-same-process").assert_outcomes(passed=4)
    assert [calls()[each] for each in ("up", "down", "narrow")] == [1, 1, 20]


def test_unittest_may_expect_a_failure_but_not_hide_one_by_skipping(suite, run):
    tests = """
import unittest

class TestIt(unittest.TestCase):
    def test_raises(self):
        with self.assertRaises(AssertionError):
            assert_test(case("a"), [METRIC])

    @unittest.expectedFailure
    def test_expected(self):
        assert_test(case("b"), [METRIC])

    def test_skips(self):
        assert_test(each := case("c"), [METRIC])
        if each.actual_output[0] == "f":
            self.skipTest("It failed.")
"""
    suite.makepyfile(test_it=HEAD + tests)
    run(SAVE, a="f", b="f").assert_outcomes(passed=2, xfailed=1)
    run(GATE, a="f", b="f", c="f").assert_outcomes(passed=1, xfailed=1, failed=1)


def test_plan_counts_the_outputs_that_a_loop_draws_for_its_other_cases(suite, run):
    def planned(test):
        Path("base.json").unlink(missing_ok=True)
        suite.makepyfile(test_it=test)
        run(SAVE)
        return command("plan --baseline base.json").output

    loop = "def test_it():\n    for each in 'abcd': assert_test(case(each), [METRIC])"
    # With 20 passes and no failure, a case is taken to fail one time in 40. It then needs one more
    # pass than failures, which takes 2 / (39/40 - 1/40) further outputs on average.
    assert f"about {1 + 2 / 38:.2f} outputs a case" in planned(PLAIN)
    # The chance that it is still undecided after 1, 2, 3... outputs.
    undecided = (0.025, 0.025, 0.00123, 0.00123, 0.00008, 0.00008)
    runs = 1 + sum(1 - (1 - chance) ** 4 for chance in undecided)
    assert f"about {runs:.2f} outputs a case" in planned(HEAD + loop)


def test_a_draft_and_a_final_answer_to_one_question_keep_their_own_outputs(suite, run):
    test = """
class Tone(SyncOnlyMetric): pass

def test_it():
    assert_test(LLMTestCase(input="?", actual_output=answer("draft")), [METRIC])
    final = LLMTestCase(input="?", actual_output=f"p {answer('tone')}")
    assert_test(final, [METRIC, Tone(lambda case: float(case.actual_output[2] == "p"))])
"""
    suite.makepyfile(test_it=HEAD + test)
    run(SAVE)
    run(GATE, tone="fp").assert_outcomes(passed=1)
    assert (standings(), calls()["tone"]) == (["PASSED", "FLAKY"], 3)
