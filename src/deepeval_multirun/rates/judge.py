"""A PASS or FAIL judge from any function that completes a prompt."""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable

from deepeval_multirun.core.checks import Given
from deepeval_multirun.core.secrets import redactor
from deepeval_multirun.core.text import one_line
from deepeval_multirun.engine.concurrency import resolved
from deepeval_multirun.engine.evidence import add_evidence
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

_TRIES = 3
_FIELD = re.compile(r"\{\{|\}\}|\{(\w+)\}")


def make_judge(
    complete: Callable[[str], str | Awaitable[str]], criterion: str, template: str = TEMPLATE
) -> Callable[[object], bool]:
    """Gives `judge(output) -> bool`. After an unclear reply, it asks for the one word, twice."""
    if not callable(complete):
        raise Given("complete", complete).refused("give a function from a prompt to a reply")
    if not isinstance(criterion, str) or not criterion.strip():
        raise Given("criterion", criterion).refused("say in words what a good output does")
    fields = set(_FIELD.findall(template)) - {""}
    if "output" not in fields or fields - {"criterion", "output"}:
        raise Given("template", template).refused("use the fields {criterion} and {output}")

    def judge(output: object) -> bool:
        values = {"criterion": criterion, "output": str(output)}
        # One pass, so that braces in the values stay text. Doubled braces are as in str.format.
        prompt = _FIELD.sub(lambda found: values[found[1]] if found[1] else found[0][0], template)
        replies: list[str] = []
        for _ in range(_TRIES):
            shown = _FOLLOW_UP.format(prompt=prompt, reply=replies[0]) if replies else prompt
            add_evidence(Trial(requests=1))  # First, since a request that raises was still sent.
            reply = resolved(complete(shown)) or ""
            if not isinstance(reply, str):
                raise Given("reply", reply, "from complete").refused("return the reply's text")
            if reply.strip():
                replies.append(reply)
            if (verdict := read_verdict(reply)) is not None:
                add_evidence(Trial(reason="\n".join(replies)))
                return verdict
        raise EvaluationError(
            f"The judge gave no clear PASS or FAIL in {_TRIES} tries. Use a stronger model or a "
            f"plainer template. Its last reply was: {one_line(redactor()(reply))!r}"
        )

    return judge
