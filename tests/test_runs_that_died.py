"""A results file says whether its run finished, and no command decides on one that did not."""

import os
import signal
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from deepeval_multirun import (
    BudgetExceededError,
    MultiRunEvaluator,
    MultiRunWarning,
    load_results,
    save_baseline,
    save_results,
)
from tests.support import programs
from tests.support.confirming import command
from tests.support.judges import SimulatedJudge, cases, geval
from tests.support.records import voted

posix_only = pytest.mark.skipif(os.name != "posix", reason="it needs signals and limits on files")

SUITE = """
import os, pytest, signal

signal.signal(signal.SIGINT, signal.default_int_handler)  # A job in the background ignores it.

@pytest.mark.llm
def test_fine():
    pass

@pytest.mark.llm
def test_breaks(request):
    if "SIGNAL" in os.environ and request.node.execution_count == 3:
        is_round = hasattr(request.config, "workerinput")
        os.kill(os.getppid() if is_round else os.getpid(), int(os.environ["SIGNAL"]))
    assert "SIGNAL" not in os.environ
"""
PYTEST = "-p", "no:deepeval", "-p", "no:hypothesispytest", "--multirun-results=r.jsonl"
DECIDING = (
    "gate base.json {}",
    "save-baseline other.json {}",
    "diff whole.jsonl {}",
    "compare-judges whole.jsonl {}",
)


def assert_refused(path):
    for line in DECIDING:
        refused = command(line.format(path))
        assert refused.exit_code == 2, refused.output
        assert f"The last run to write {path} was cut short" in refused.output
        assert "No regression" not in refused.output
    assert not Path("other.json").exists()
    report = command(f"report {path} --baseline base.json")
    assert (report.exit_code, "cut short" in report.stdout) == (2, True)


@pytest.fixture
def whole():
    results = [voted(name, [1] * 5) for name in "abc"]
    save_results(results, "whole.jsonl")
    save_baseline(results, "base.json")
    return Path("whole.jsonl").read_text("utf-8")


@posix_only
@pytest.mark.parametrize(
    ("how", "flags"),
    [
        ("SIGINT", []),
        ("SIGKILL", []),
        ("SIGKILL", ["--multirun-same-process", "-k", "breaks"]),  # It has decided no case.
    ],
)
def test_a_run_that_is_stopped_while_it_confirms(suite, monkeypatch, how, flags):
    suite.makepyfile(SUITE)
    baseline = "--multirun-baseline=base.json", "--multirun-samples=3"
    assert suite.runpytest_subprocess(*PYTEST, *baseline, "--multirun-update").ret == 0
    Path("whole.jsonl").write_bytes(Path("r.jsonl").read_bytes())
    assert command("gate base.json r.jsonl").exit_code == 0

    monkeypatch.setenv("SIGNAL", str(int(getattr(signal, how))))
    assert suite.runpytest_subprocess(*PYTEST, *baseline, "--multirun-confirm", *flags).ret != 0
    assert_refused("r.jsonl")
    with pytest.warns(MultiRunWarning, match="was cut short"):
        assert load_results("r.jsonl")


@pytest.mark.parametrize(
    "body",
    [
        "import no_such_module",
        "def test_it(): raise KeyError('the application')",
        "def test_it(): raise KeyboardInterrupt",
        "@pytest.mark.llm\ndef test_it(): pass\ndef test_exit(): pytest.exit('No key.', 1)",
        "@pytest.mark.llm\ndef test_it(): pass\ndef test_exit(): pytest.exit('No key.', 0)",
    ],
)
def test_an_earlier_runs_results_do_not_pass_for_those_of_a_run_that_failed(suite, whole, body):
    Path("r.jsonl").write_text(whole, "utf-8")
    suite.makepyfile(f"import pytest\n{body}")
    suite.runpytest_subprocess(*PYTEST)
    assert_refused("r.jsonl")


@pytest.mark.parametrize("flags", [[], ["--collect-only"], ["-k", "nothing"], ["--help"]])
def test_a_green_run_that_judges_nothing_leaves_the_file_as_it_was(suite, whole, flags):
    Path("r.jsonl").write_text(whole, "utf-8")
    suite.makepyfile("def test_it(): pass")
    suite.runpytest("--multirun-results=r.jsonl", *flags)
    assert Path("r.jsonl").read_text("utf-8") == whole


def test_a_run_that_only_we_fail_does_not_leave_the_earlier_results_to_pass(suite, whole):
    Path("r.jsonl").write_text(whole, "utf-8")
    Path("base.json").rename("missing.json")
    suite.makepyfile("import pytest\ndef test_it(): pytest.skip('No key.')")
    flags = "--multirun-results=r.jsonl", "--multirun-baseline=base.json", "--multirun-complete"
    assert suite.runpytest(*flags).ret == 1
    Path("missing.json").rename("base.json")
    assert_refused("r.jsonl")


def test_a_file_that_a_test_has_written_meanwhile_is_not_cut(suite, whole):
    Path("r.jsonl").write_text(whole, "utf-8")
    suite.makepyfile("def test_it(): open('r.jsonl', 'w').write(open('whole.jsonl').read() * 2)")
    suite.runpytest("--multirun-results=r.jsonl", "-W", "ignore")
    assert Path("r.jsonl").read_text("utf-8") == whole * 2


def test_a_file_that_was_cut_off_stays_readable_after_a_failed_run(suite, whole):
    Path("r.jsonl").write_text(whole[:-20], "utf-8")
    suite.makepyfile("import no_such_module")
    for _ in range(2):
        suite.runpytest("--multirun-results=r.jsonl")
        assert "Also 3 passed" in command("report r.jsonl").output


def test_an_empty_batch_leaves_the_file_as_it_was(whole):
    with pytest.warns(MultiRunWarning, match="still holds"):
        MultiRunEvaluator().evaluate([], [geval(SimulatedJudge())], results_path="whole.jsonl")
    assert Path("whole.jsonl").read_text("utf-8") == whole


@posix_only
def test_a_disk_that_fills_up(suite, whole):
    suite.makepyfile(
        """
        import os, pytest, resource

        @pytest.mark.llm
        @pytest.mark.parametrize("number", range(3))
        def test_it(number):
            if number == 1:
                full = os.path.getsize("r.jsonl")
                resource.setrlimit(resource.RLIMIT_FSIZE, (full, resource.RLIM_INFINITY))
            elif number == 2:
                resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        """
    )
    done = programs.run(sys.executable, "-m", "pytest", *PYTEST, "-s", "--junitxml=j.xml")
    assert done.returncode == pytest.ExitCode.USAGE_ERROR
    assert "Free some space" in done.stdout
    (failure,) = ElementTree.parse("j.xml").iter("failure")
    assert "Cannot write" in failure.get("message")
    assert_refused("r.jsonl")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="it needs a device that is always full")
def test_a_full_disk_is_called_that(whole):
    full = command("report whole.jsonl -o /dev/full")
    assert "No space left on device. Free some space" in full.output


def test_a_file_that_is_cut_anywhere_is_refused(whole):
    for length in range(len('{"'), len(whole) - 1, 97):
        Path("cut.jsonl").write_text(whole[:length], "utf-8")
        assert command("gate base.json cut.jsonl").exit_code == 2
    Path("cut.jsonl").write_text("".join(whole.splitlines(keepends=True)[:-1]), "utf-8")
    assert_refused("cut.jsonl")


@pytest.mark.parametrize("content", ["", "\ufeff\r\n"], ids=repr)
def test_an_empty_file_is_not_taken_for_a_shard_with_no_cases(whole, content):
    Path("empty.jsonl").write_text(content, "utf-8")
    refused = command("gate base.json whole.jsonl empty.jsonl")
    assert (refused.exit_code, "empty.jsonl is empty" in refused.output) == (2, True)
    assert_refused("empty.jsonl")


def test_joined_files_are_whole_only_if_each_is(whole):
    shards = []
    for name in "abc":
        save_results([voted(name, [1] * 5)], "shard.jsonl")
        shards.append(Path("shard.jsonl").read_text("utf-8"))
    Path("joined.jsonl").write_text("".join(shards), "utf-8")
    assert command("gate base.json joined.jsonl --complete").exit_code == 0

    killed = "".join(shards[0].splitlines(keepends=True)[:-1])
    Path("joined.jsonl").write_text("".join([killed, *shards[1:]]), "utf-8")
    assert_refused("joined.jsonl")


@pytest.mark.parametrize("version", [1, 2, 3])
def test_an_older_file_does_not_say_and_is_taken_as_whole(version):
    Path("old.jsonl").write_bytes(
        (programs.ROOT / f"tests/samples/results-v{version}.jsonl").read_bytes()
    )
    assert "cut short" not in command("diff old.jsonl old.jsonl").output


def test_a_batch_that_raised_did_not_finish(whole):
    metrics = [geval(SimulatedJudge())]
    MultiRunEvaluator().evaluate(cases(3), metrics, results_path="batch.jsonl")
    assert command("save-baseline batch.json batch.jsonl").exit_code == 0
    with pytest.raises(BudgetExceededError):
        MultiRunEvaluator(max_requests=7).evaluate(cases(3), metrics, results_path="batch.jsonl")
    assert_refused("batch.jsonl")
