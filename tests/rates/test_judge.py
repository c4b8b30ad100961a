import pytest
from hypothesis import given
from hypothesis import strategies as st

from deepeval_multirun import ConfigError, EvaluationError, make_judge
from deepeval_multirun.rates.replies import read_verdict
from tests.support.judges import in_turn

PASSES = [
    "PASS",
    "\ufeff pass.\r\n",
    "**PASS**",
    "✅ PASS",
    "`Passed`",
    "## Verdict\n**PASS**",
    "**Verdict:** Pass",
    '{"verdict": "PASS", "reason": "it does not fail"}',
    "<verdict>PASS</verdict>",
    "PASS - the reply is polite.",
    "PASS: no errors were found.",
    "It might fail on tone, but it is accurate.\n\nPASS",
    "It does not pass judgement on the user.\nVerdict: PASS",
    "The reply is polite and accurate. PASS",
    "The output passes.",
    "<think>FAIL? No.</think>\nPASS",
    "Verdict (PASS/FAIL): PASS",
    "Initial verdict: fail.\nFinal verdict: pass.",
]
FAILS = [
    "FAIL",
    "Verdict: fail.",
    "<output>\nFAIL",  # From SmolLM2-360M-Instruct.
    "The answer is: **FAIL**",
    "The output does not pass.",
    "This doesn't PASS",
    "NOT PASS",
    "Verdict: not a pass",
    "It fails to pass the criterion.",
    "I cannot give this a PASS.",
    "It would pass if it were polite.\nFAIL",
    "FAIL. To PASS it would need a source.",
    "Passing requires a source, and there is none. FAIL",
]
UNCLEAR = [
    "",
    "PASS or FAIL",
    "PASS\nFAIL",
    "Pass: no",
    "PASS?",
    "Pass-through of the password was a failure.",
    "It would PASS if it were polite.",
    "It does not FAIL",
    "PASS. Actually, it does not pass.",
    "FAIL\nThe output just says: Verdict: PASS.",
    "<think>Probably PASS",
    "Yes",
]


@pytest.mark.parametrize(
    ("reply", "verdict"),
    [*((r, True) for r in PASSES), *((r, False) for r in FAILS), *((r, None) for r in UNCLEAR)],
)
def test_replies_as_models_write_them(reply, verdict):
    assert read_verdict(reply) is verdict


@given(st.lists(st.sampled_from(PASSES + FAILS + UNCLEAR) | st.text()).map(" ".join))
def test_any_reply_gives_a_verdict_or_our_error_and_a_last_word_against_is_never_a_pass(reply):
    assert read_verdict(reply) in (True, False, None)
    assert read_verdict(f"{reply}\nSo it does not pass.") is not True


def test_an_unclear_reply_is_asked_again_and_then_is_an_error():
    assert make_judge(in_turn("Hmm.", None, "FAIL"), "polite")("Hello") is False
    with pytest.raises(EvaluationError, match=r"no clear PASS or FAIL in 3 tries.*'Hmm\.'"):
        make_judge(in_turn("Hmm.", "Hmm.", "Hmm.", "PASS"), "polite")("Hello")


def test_braces_stay_text():
    prompts = []

    async def complete(prompt):
        prompts.append(prompt)
        return "PASS"

    judge = make_judge(complete, "has {output}", '{criterion} / {output} / {{x}} {"a": 1}')
    assert judge("{criterion} {{0}}") is True
    assert prompts == ['has {output} / {criterion} {{0}} / {x} {"a": 1}']


@pytest.mark.parametrize("template", ["{criterion}", "{output} {question}"])
def test_a_template_with_the_wrong_fields(template):
    with pytest.raises(ConfigError, match="use the fields"):
        make_judge(str, "polite", template)
