"""Defines `make_judge`, which makes a PASS or FAIL judge of any function that completes a prompt.

This file writes the prompts and asks again when needed. `replies.py` reads the model's replies.
"""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable, Mapping

from deepeval_multirun.core.checks import UserValue
from deepeval_multirun.core.secrets import redactor
from deepeval_multirun.core.text import one_line
from deepeval_multirun.engine.concurrency import await_if_needed
from deepeval_multirun.engine.current_trial import add_judgements
from deepeval_multirun.errors import EvaluationError
from deepeval_multirun.rates.replies import read_verdict
from deepeval_multirun.records import Trial

__tracebackhide__ = True

TEMPLATE = """\
Decide whether the output meets the criterion.

Criterion: {criterion}

<output>
{output}
</output>

Reply with one word: PASS if it meets the criterion, FAIL if it does not."""

_FOLLOW_UP = """\
{prompt}

You have already replied:

<reply>
{reply}
</reply>

What is your verdict? Reply with the one word PASS or FAIL, and nothing else."""

_MAX_TRIES = 3
# This matches a field such as {output}, or a doubled brace, which stands for a single one.
_FIELD = re.compile(r"\{\{|\}\}|\{(\w+)\}")


def make_judge(
    complete: Callable[[str], str | Awaitable[str]], criterion: str, template: str = TEMPLATE
) -> Callable[[object], bool]:
    """Returns a function that asks a model whether an output meets `criterion`.

    `complete` is your own function, plain or async, that sends a prompt to a model and returns the
    text of its reply. A `template` of your own may use the fields {criterion} and {output}.

        is_polite = make_judge(complete, "The reply is polite.")
        is_polite("Thank you for waiting.")  # True or False

    If a reply is not a clear PASS or FAIL, the model is shown what it wrote and asked for the one
    word. After three unclear replies the function raises EvaluationError.
    """
    if not callable(complete):
        raise UserValue("complete", complete).refused("give a function from a prompt to a reply")
    if not isinstance(criterion, str) or not criterion.strip():
        raise UserValue("criterion", criterion).refused("say in words what a good output does")
    fields = set(_FIELD.findall(template)) - {""}
    if "output" not in fields or fields - {"criterion", "output"}:
        raise UserValue("template", template).refused("use the fields {criterion} and {output}")

    def judge(output: object) -> bool:
        prompt = _fill_in(template, {"criterion": criterion, "output": str(output)})
        replies: list[str] = []
        for _ in range(_MAX_TRIES):
            request = _FOLLOW_UP.format(prompt=prompt, reply=replies[0]) if replies else prompt
            add_judgements(Trial(requests=1))  # Counted first, as one that raises was sent too.
            reply = await_if_needed(complete(request)) or ""
            if not isinstance(reply, str):
                raise UserValue("reply", reply, "from complete").refused("return the reply's text")
            if reply.strip():
                replies.append(reply)
            verdict = read_verdict(reply)
            if verdict is not None:
                add_judgements(Trial(reason="\n".join(replies)))
                return verdict
        raise EvaluationError(
            f"The judge gave no clear PASS or FAIL in {_MAX_TRIES} tries. Use a stronger model or "
            f"a plainer template. Its last reply was: {one_line(redactor()(reply))!r}"
        )

    return judge


def _fill_in(template: str, values: Mapping[str, str]) -> str:
    """Replaces the fields in one pass, so that braces in the values stay as they are.

    Doubled braces become single, as in `str.format`. Any other brace is left alone.
    """

    def replacement(match: re.Match[str]) -> str:
        field_name = match[1]
        if field_name:
            return values[field_name]
        return "{" if match[0] == "{{" else "}"

    return _FIELD.sub(replacement, template)
