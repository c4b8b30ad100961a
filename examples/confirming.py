"""Shows confirming on a plain DeepEval suite, with a flaky, a known and a broken case.

The first command records a baseline, and the second simulates a bad edit to the prompt. They pass
as options the settings that your own project would keep in pyproject.toml.

    pytest examples/confirming.py --multirun --multirun-baseline=llm-baseline.json --multirun-update
    PROMPT=edited pytest examples/confirming.py --multirun --multirun-confirm \\
        --multirun-baseline=llm-baseline.json

The application is simulated, and so is the judge unless OPENAI_API_KEY is set.
"""

import os
import secrets

import pytest
from support_bot import correctness

# isort: split
from deepeval import assert_test
from deepeval.test_case import LLMTestCase

UNSURE = "Sorry, I am not sure about that."
CASES = {
    "shipping": ("When will my order ship?", "Within two working days."),
    "exchange": ("Can I swap these for a larger size?", "Yes, exchanges are free."),
    "customs": ("Who pays the customs duty?", "The buyer pays it on delivery."),
    "refund": ("Can I return these shoes?", "Yes, within 30 days, for a full refund."),
}


def answer(name):
    """Simulates the application, which has never been able to answer about customs."""
    edited = os.environ.get("PROMPT") == "edited"
    # Further rounds look like xdist workers, so this makes "exchange" fail in the first round only.
    first_round = "PYTEST_XDIST_WORKER" not in os.environ
    if name == "customs" or (name == "exchange" and edited and first_round):
        return UNSURE
    if name == "refund" and edited:
        return "No, all sales are final."
    return CASES[name][1]


@pytest.mark.parametrize("name", CASES)
def test_support(name):
    question, expected = CASES[name]
    case = LLMTestCase(
        name=name,
        input=question,
        # As with a real application, no two outputs are quite the same.
        actual_output=f"{answer(name)} (Ticket {secrets.token_hex(3)})",
        expected_output=expected,
        tags=["returns" if name in ("exchange", "refund") else "orders"],
    )
    assert_test(case, [correctness])
