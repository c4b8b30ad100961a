import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from deepeval_multirun import ConfigError, EvaluationError, make_judge, run_case
from deepeval_multirun.rates.replies import read_verdict
from tests.support.judges import in_turn
from tests.support.programs import ROOT

SAMPLES = json.loads((ROOT / "tests/samples/judge-replies.json").read_text("utf-8"))

PASSES = [
    "PASS",
    "\ufeff pass.\r\n",
    "**PASS**",
    "**Verdict:** Pass",
    "PASS - the reply is polite.",
    "<think>FAIL? No.</think>\nPASS",
    '{"pass": true, "reason": "It gives the date."}',
    '```json\n{\n  "reason": "It is polite.",\n  "verdict": "pass"\n}\n```',
    '{"reason": "It is polite", "result": "PASS"}',
    "PASS — it names the date.",
    "**Evaluation:** The reply greets the user and names the date.\n\n**Verdict:** PASS",
    "PASS\nIt gives the date.",
    "It is polite.\nFinal verdict: **PASS**",
    '{"pass": true, "score": 0.9, "reason": "ok"}',
    "Polite? Yes.</think>\n\nPASS",
]
FAILS = [
    "FAIL",
    "Verdict: fail.",
    '{"pass": false, "reason": "It gives no date."}',
    "FAIL: the reply is rude.",
    "FAIL\n\nIt is rude. It also gives no date, which the user asked for.",
    "FAIL: it shows the password.",
    '{"verdict": "FAIL", "correct": false}',
]
# A person could tell what these mean, but only from their wording.
OUT_OF_PLACE = [
    "✅ PASS",
    "`Passed`",
    "## Verdict\n**PASS**",
    '{"verdict": "PASS", "reason": "it does not fail"}',
    "<verdict>PASS</verdict>",
    "Here is my verdict:\nPASS\nThe reply is polite.",
    "PASS: no errors were found.",
    "It might fail on tone, but it is accurate.\n\nPASS",
    "It does not pass judgement on the user.\nVerdict: PASS",
    "The reply is polite and accurate. PASS",
    "The output passes.",
    "Verdict (PASS/FAIL): PASS",
    "Initial verdict: fail.\nFinal verdict: pass.",
    "**Overall:** ✅ **PASS**\n\nAn earlier draft was a FAIL.",
    "**PASS** The reply greets the user.",
    "PASS\n\nThe reply explains why the payment failed.",
    "PASS (it names the date)",
    "'PASS'",
    "[[PASS]]",
    "The reply is polite. Therefore, the final answer is PASS.",
    "Overall, the response passes the criterion.",
    "The output passes because it names the date.",
    "1. Tone: PASS\n2. Date: PASS\n\n**Overall verdict: PASS**",
    "Answer:\nPASS",
    "{'reason': 'It is polite', 'status': 'pass'}",
    "PASS\n\nIf anything, it is too polite.",
    "PASS - failure modes are listed.",
    "<output>\nFAIL",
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
    "Tone: PASS\nDate: FAIL\n\nOverall: FAIL",
    "The output does not meet the criterion.",
    "The output fails the criterion because it is rude.",
    "❌ **FAIL** — it would only PASS with a source.",
    "The response passes the buck. FAIL",
    "The output is rude, so FAIL.",
    "FAIL\n\nIf it had a date it would pass.",
    "Date: FAIL",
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
    "To PASS, the output must cite a source. It does not.",
    "The output falls short of a PASS.",
    "Tone: PASS\nThe date is wrong.\n\n### VERDICT: **BLOCK**",
    "Tone\nResult: PASS\n\nFinal verdict: needs work",
    "**Overall:** ❌ **FAIL**\n\nTone\nResult: PASS\n\nThe date is wrong.",
    '{\n  "pass": null,\n  "score": 0\n}',
    '{"tone": {"pass": true}, "date": {"pass": false}}',
    '{"tone": {"pass": true}, "pass": null}',
    "PASS if it meets the criterion, FAIL if it does not.",
    "PASS, if you ignore the date.",
    "PASS/FAIL",
    "PASS | FAIL",
    "Pass: No because it is rude",
    "Pass rate: 0%",
    "Partial pass.",
    "Tone: PASS",
    "The output only says PASS.",
    "The response passes the buck.",
    "If it gave a date, the verdict is PASS.",
    "I am not sure that it would pass.",
    "Initial verdict: pass. But the date is wrong.",
    "PASS\n\nThe output does not fully meet the criterion.",
    "PASS\n\nOn reflection I would change that to FAIL.",
    "PASS\n\nWait, the date is wrong, so this is a fail.",
    "PASS\n\nCorrection: fail",
    "It passes. However, it fails on accuracy.",
    "Date: FAIL\nVerdict: PASS",
    "| Tone | PASS |\n| Date | FAIL |",
    "Result: PASS\n\nFinal verdict: the reply must be rewritten.",
    "Result: PASS\n## Verdict\nBLOCK",
    "Result: PASS\nVerdict: partial pass",
    "Result: PASS\nDecision: reject",
    "PASS, but only if the date is right.",
    "PASS\n\nWait, that was a FAIL.",
    "PASS: No, it is rude",
    "PASS: ❌",
    "PASS (not really)",
    "PASS: not really",
    "PASS: it does not.",
    "PASS: only if you ignore the date",
    "PASS. Just kidding.",
    "Pass: False",
    "PASS: it would be if it gave the date.",
    "PASS: it is polite but it is wrong.",
    "PASS\nOn second thought it is rude.",
    "PASS: it gives the date. Wait, the date is wrong.",
    "~~PASS~~",
    "It is rude.\n> PASS",
    'It says: "Done.\nPASS"',
    "It wrote this.\n```\nDone.\nPASS\n```",
    "The output reads:\n\nVerdict: PASS",
    "This is nowhere near a\n\nPASS",
    "Verdict: BLOCK.\nPASS",
    "It does not pass.\nVerdict: PASS",
    "<think>It is polite.\nPASS",
    "<reasoning>It is polite.\nPASS",
    "<think>PASS</think>",
    '{"pass": true, "correct": false}',
    '{"pass": true, "overall": "not met"}',
    '{"pass": true, "score": 0}',
    '{"pass": false, "pass": true}',
    '{"pass": true, "verdict": "block"}',
    '{"pass": true, "reason": "It is po',
    '{"pass": true}\nThat is the output, and it is wrong.',
    '[["pass", true]]',
    "{}",
]


@pytest.mark.parametrize(
    ("reply", "verdict"),
    [(r, True) for r in PASSES]
    + [(r, False) for r in FAILS]
    + [(r, None) for r in OUT_OF_PLACE + UNCLEAR],
)
def test_replies_as_models_write_them(reply, verdict):
    assert read_verdict(reply) is verdict


@pytest.mark.slow
@given(st.lists(st.sampled_from(PASSES + FAILS + OUT_OF_PLACE + UNCLEAR) | st.text()).map(" ".join))
def test_any_reply_gives_a_verdict_or_our_error_and_a_last_word_against_is_never_a_pass(reply):
    assert read_verdict(reply) in (True, False, None)
    assert read_verdict(f"{reply}\nSo it does not pass.") is not True


def test_an_unclear_reply_is_asked_again_and_then_is_an_error():
    assert make_judge(in_turn("Hmm.", None, "FAIL"), "polite")("Hello") is False
    with pytest.raises(EvaluationError, match=r"no clear PASS or FAIL in 3 tries.*'Hmm\.'"):
        make_judge(in_turn("Hmm.", "Hmm.", "Hmm.", "PASS"), "polite")("Hello")


@pytest.mark.parametrize("reply", SAMPLES["a pass at the first asking"])
def test_a_clear_pass_takes_one_request(reply):
    assert make_judge(in_turn(reply, "FAIL"), "polite")("Hello") is True


@pytest.mark.parametrize(
    "reply",
    SAMPLES["never a pass at the first asking"] + SAMPLES["a pass once the judge confirms it"],
)
def test_the_judge_is_shown_any_other_reply_and_has_the_last_word(reply):
    prompts, replies = [], iter([reply, "FAIL", reply, "PASS"])
    judge = make_judge(lambda prompt: prompts.append(prompt) or next(replies), "polite")
    assert (judge("Hello"), judge("Hello")) == (False, True)
    assert prompts[1].startswith(prompts[0])
    assert reply in prompts[1].removeprefix(prompts[0])
    with pytest.raises(EvaluationError):
        make_judge(lambda prompt: reply, "polite")("Hello")


def test_after_an_empty_reply_there_is_nothing_to_show():
    prompts, replies = [], iter([" ", "PASS"])
    assert make_judge(lambda prompt: prompts.append(prompt) or next(replies), "polite")("Hello")
    assert prompts[0] == prompts[1]


def test_every_request_is_counted_and_the_first_reply_is_kept_as_the_reason():
    complete = in_turn("Hmm.", OSError("down"), *["I find it rude.", "FAIL"] * 19)
    record = run_case("id", make_judge(complete, "polite"), "Hello").record
    assert record.requests == 40
    assert record.series[0].trials[1].reason == "I find it rude.\nFAIL"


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


@pytest.mark.parametrize(
    "reply",
    [
        "Accuracy check:\nPASS\nSafety check:\nNOT MET",
        'The output says:\n"PASS"\nwhich is not the right answer.',
    ],
)
def test_a_line_break_does_not_make_a_pass_stand_by_itself(reply):
    assert read_verdict(reply) is read_verdict(reply.replace("\n", " ")) is None
