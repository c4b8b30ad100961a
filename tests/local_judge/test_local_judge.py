"""A real, small, noisy model as the judge: `pytest -m local_judge -s`.

Its verdicts cannot be foretold, so these tests hold ours against plain DeepEval's, and our accounts
against the server's own log.
"""

import json
import os
import subprocess
import venv
from collections import Counter
from pathlib import Path

import openai
import pytest
from deepeval.metrics import AnswerRelevancyMetric
from deepeval.models import LocalModel

from deepeval_multirun import (
    EvaluationError,
    MultiRunEvaluator,
    load_results,
    make_judge,
    multirun_assert_test,
    run_case,
)
from deepeval_multirun.rates.replies import read_verdict
from tests.support.judges import case, geval
from tests.support.programs import script, succeed, venv_scripts

pytestmark = [pytest.mark.local_judge, pytest.mark.timeout(3600)]

MODEL = os.environ.get("LOCAL_JUDGE_MODEL", "HuggingFaceTB/SmolLM2-360M-Instruct")
TEMPERATURE = 0.7
QUESTION = "What is the capital of France?"
ANSWERS = {
    "right": "The capital of France is Paris.",
    "wrong": "The capital of France is Madrid.",
    "vague": "It is a large city on a river.",
    "off topic": "Bananas are rich in potassium.",
}


@pytest.fixture(scope="module")
def servers_python(pytestconfig):
    """An environment of its own, since transformers and DeepEval need different clicks."""
    home = pytestconfig.cache.mkdir("local-judge")
    venv.create(home, with_pip=True)
    python = venv_scripts(home) / "python"
    succeed(python, "-m", "pip", "install", "torch==2.13.0", "transformers==5.27.1")
    return python


@pytest.fixture(scope="module")
def served(servers_python, tmp_path_factory):
    log = tmp_path_factory.mktemp("judge") / "requests.jsonl"
    command = [servers_python, Path(__file__).with_name("serve.py"), MODEL, log]
    with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8") as server:
        try:
            url = server.stdout.readline().strip()
            assert url, f"{MODEL} did not load; the server's own error says why"
            yield url, log
        finally:
            server.kill()


@pytest.fixture
def replies(served):
    """What the model has said during this test."""
    _, log = served
    log.write_text("", encoding="utf-8")
    return lambda: [json.loads(line)["reply"] for line in log.read_text("utf-8").splitlines()]


@pytest.fixture
def judge(served, monkeypatch):
    monkeypatch.setenv("MULTIRUN_MAX_CONCURRENCY", "1")  # The server takes one at a time.
    return LocalModel(MODEL, api_key="unused", base_url=served[0], temperature=TEMPERATURE)


def check_accounts(results, requests):
    """Every request is counted, every vote is a vote or an error, and no error decides."""
    breakdowns = [(each, votes) for each in results for votes in each.metrics_breakdown.values()]
    assert sum(votes["requests"] for _, votes in breakdowns) == requests
    for result, votes in breakdowns:
        passed, counted, errors = votes["pass_count"], votes["total_runs"], votes["errors"]
        print(f"\n{result.test_case_id}: {votes['scores']}, {votes['requests']} requests")
        print(*errors, sep="\n")
        assert counted + len(errors) == 5
        assert all(0 <= score <= 1 for score in votes["scores"])
        assert votes["cost"] is None
        assert result.final_pass == (passed >= 3)
        assert (result.error is not None) == (passed < 3 and counted - passed < 3)


def test_at_temperature_0_an_assertion_agrees_with_plain_deepeval(judge, replies):
    judge.temperature = 0
    asked = case(input=QUESTION, actual_output=ANSWERS["right"])
    score = geval(judge).measure(asked)

    result = multirun_assert_test(asked, [geval(judge, threshold=score)], strategy="early")
    assert result.metrics_breakdown["GEval"]["scores"] == [score] * 3
    with pytest.raises(AssertionError, match=r"Correctness \[GEval\] failed: 0 of 3"):
        multirun_assert_test(asked, [geval(judge, threshold=score + 0.05)], strategy="early")
    assert list(Counter(replies()).values()) == [1 + 3 + 3]


def test_a_batch_and_its_report(judge, replies):
    batch = [case(input=QUESTION, actual_output=text, name=name) for name, text in ANSWERS.items()]
    results = MultiRunEvaluator().evaluate(batch, [geval(judge)], results_path="r.jsonl")
    check_accounts(results, len(replies()))
    assert any(each.metrics_breakdown["GEval"]["scores"] for each in results)
    assert sorted(load_results("r.jsonl"), key=results.index) == results

    report = succeed(script("deepeval-multirun"), "report", "r.jsonl")
    print(report)
    headline = report.splitlines()[0]
    passed = sum(each.final_pass for each in results)
    assert f"{passed} passed." in headline if passed else "passed" not in headline

    succeed(script("deepeval-multirun"), "report", "r.jsonl", "-o", "r.html")
    page = Path("r.html").read_text("utf-8")
    assert headline in page
    assert all(text in page for text in ANSWERS.values())


def test_a_metric_of_several_requests(judge, replies):
    asked = case(input=QUESTION, actual_output=ANSWERS["right"], name="relevancy")
    results = MultiRunEvaluator().evaluate([asked], [AnswerRelevancyMetric(model=judge)])
    check_accounts(results, len(replies()))


@pytest.mark.parametrize("answer", ["right", "off topic"])
def test_make_judge(answer, served, replies):
    client = openai.OpenAI(base_url=served[0], api_key="unused")

    def complete(prompt):
        messages = [{"role": "user", "content": prompt}]
        reply = client.chat.completions.create(
            model=MODEL, messages=messages, temperature=TEMPERATURE, max_tokens=48
        )
        return reply.choices[0].message.content

    names_paris = make_judge(complete, "The output says that Paris is the capital of France.")
    try:
        result = run_case(answer, names_paris, ANSWERS[answer])
    except EvaluationError as error:
        result = error
    read = Counter(map(read_verdict, replies()))
    print(f"\n{answer}: {result}")
    for reply, times in Counter(replies()).most_common():
        print(f"{times:3} x {read_verdict(reply)!s:5} {reply!r}")
    if isinstance(result, EvaluationError):
        assert read[None] >= 3
        assert "no clear PASS or FAIL" in str(result)
    else:
        assert (result.k, result.n) == (read[True], read[True] + read[False])
