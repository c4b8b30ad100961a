"""LiteLLM puts the environment's key into its model's name."""

import pytest
from deepeval.models import LiteLLMModel

from tests.providers.simulated import KEY

pytestmark = pytest.mark.providers

SUITE = """
import os
from deepeval import assert_test
from deepeval.models import LiteLLMModel
from deepeval_multirun import multirun, multirun_assert_test
from tests.support.judges import case, geval

def model():
    return LiteLLMModel("hosted_vllm/simulated", base_url=os.environ["PROVIDER"])

def test_asserted():
    multirun_assert_test(case(1), [geval(model())], cache="out/cache")

def test_wrapped():
    assert_test(case(2), [multirun(geval(model()))])

def test_panel():
    multirun_assert_test(case(3), [geval(model())], judges=[model(), model()])

def test_price():
    multirun_assert_test(case(4), [geval(model())], max_cost=1)
"""


def test_the_key_in_a_models_name_reaches_no_output(suite, provider, monkeypatch):
    monkeypatch.setenv("HOSTED_VLLM_API_KEY", KEY)
    monkeypatch.setenv("PROVIDER", provider.url)
    assert KEY in LiteLLMModel("hosted_vllm/simulated", base_url=provider.url).get_model_name()
    provider.script(0.1)
    suite.makepyfile(SUITE)
    result = suite.runpytest(
        "--junitxml=out/junit.xml",
        "--multirun-results=out/results.jsonl",
        "--multirun-html=out/report.html",
        "--multirun-markdown=out/summary.md",
    )
    result.assert_outcomes(failed=4)
    written = {path.name: path.read_bytes() for path in (suite.path / "out").iterdir()}
    written["terminal"] = result.stdout.str().encode()
    assert b"the limit could never fire" in written["junit.xml"]
    assert b"hosted_vllm/simulated" in written["results.jsonl"]
    assert [name for name, content in written.items() if KEY.encode() in content] == []
