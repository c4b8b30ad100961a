"""Describes a value for the cache, by everything in it that could change a judge's reply.

Cache keys are fingerprints of these descriptions: of a judge (`judge_key.py`), of a request's
arguments, and of a metric or a case for DeepEval's own cache. So the cache misses whenever one of
these descriptions differs from the last run's. A description has two layers:

1. The value itself, as JSON (`cache_values.py`).
2. If the value holds any of the user's own classes or functions, one named *part* for each thing
   that this code depends on (`cache_code.py`). The names let a run say what has changed:

       self.temperature       an attribute of the judge
       HouseJudge.generate    a method or a constant of a class
       ask.defaults           a function's default arguments, or a variable of its closure
       prompts.PREFACE        a global variable that the code uses
       environ.JUDGE_MODEL    an environment variable that the code names
       judge.py               the text of a file that has the code, or that is imported from there

If something cannot be read, a change in it would go unnoticed. The description then gives the
reason in `uncacheable_reason`, and nothing may be cached under it.

This description may change between releases, which costs users one run without cache hits. The
fingerprints in baselines, results and labels come from `frozen_description.py` instead.
"""

from __future__ import annotations

import json
import os
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from deepeval_multirun.adapter.cache_code import CodeDependencies, Namespace
from deepeval_multirun.adapter.cache_files import digests_with_imports
from deepeval_multirun.adapter.cache_values import ListLengths, ValueDescriber, is_credential_name
from deepeval_multirun.core.fingerprint import fingerprint


class Location(NamedTuple):
    """Where a part lives in this process. Two judges that share a variable get the same one."""

    object_id: int
    """The id of a mutable value, or else of the object that holds the variable. 0 for a file."""
    name: str


@dataclass(frozen=True)
class Part:
    """One variable or one source file that a described value depends on."""

    digest: str
    location: Location
    described: object = None
    """The JSON data that `digest` was made from. None for a file."""
    list_lengths: ListLengths = field(default_factory=dict)
    """How long each list in the variable was."""
    uncacheable_reason: str | None = None


class CacheDescription:
    """The cache's description of one value, as it is at the moment when this object is made."""

    def __init__(
        self,
        value: object,
        *,
        judge: object = None,
        judge_attributes: Mapping[str, object] = {},
        earlier_lengths: ListLengths | None = None,
    ) -> None:
        """Describes `value`.

        Give `judge` if the value stands for a judge or its settings. Only then are credentials and
        iterators left out. Each of the `judge_attributes` becomes a part of its own.

        A list in `earlier_lengths` is read only up to that length, however long it has become.
        """
        self._judge = judge
        self._earlier_lengths = earlier_lengths or {}
        self._code = CodeDependencies(judge)

        describer = self._new_describer()
        self.value_text = json.dumps(describer.describe(value), sort_keys=True)
        """The first layer alone: the value without its parts."""
        self.text = self.value_text
        """The whole description."""
        self.parts: dict[str, Part] = {}
        self.uncacheable_reason = describer.uncacheable_reason
        """Why nothing may be cached under this description, or None if all of it could be read."""

        if self._code.found_any:
            self._add_variables(Namespace("self", judge, judge_attributes))
            self._add_variables_of_code()
            self._add_files()
            self.text += str(sorted((name, part.digest) for name, part in self.parts.items()))

    @property
    def key(self) -> str | None:
        """A fingerprint of the description, or None if the value cannot be cached."""
        return None if self.uncacheable_reason else fingerprint(self.text, 64)

    def _new_describer(self) -> ValueDescriber:
        return ValueDescriber(self._code, self._judge, self._earlier_lengths)

    def _add_variables_of_code(self) -> None:
        """Adds every variable that the code uses. One may hold more code, which uses others."""
        while True:
            while self._code.unread:
                self._add_variables(self._code.unread.popleft())
            part_count = len(self.parts)
            for namespace in self._code.variables_reached_by_name():
                self._add_variables(namespace)
            if len(self.parts) == part_count:
                return

    def _add_variables(self, namespace: Namespace) -> None:
        for name, value in namespace.variables.items():
            part_name = f"{namespace.label}.{name}"
            is_left_out = self._judge is not None and is_credential_name(name)
            if part_name not in self.parts and not is_left_out:
                part = self._describe_variable(namespace.owner, name, value)
                self.parts[part_name] = part
                self.uncacheable_reason = self.uncacheable_reason or part.uncacheable_reason

    def _describe_variable(self, owner: object, name: str, value: object) -> Part:
        describer = self._new_describer()
        # Of the environment, only the variables that the code names are described.
        described = None if value is os.environ else describer.describe(value)
        if isinstance(value, str):  # It may be the name of a variable, as in os.getenv(self.name).
            self._code.names.add(value)
        is_immutable = isinstance(value, str | bytes | int | float | tuple | None)
        return Part(
            digest=fingerprint(json.dumps(described, sort_keys=True), 32),
            location=Location(id(owner if is_immutable else value), name),
            described=described,
            list_lengths=describer.list_lengths,
            uncacheable_reason=describer.uncacheable_reason,
        )

    def _add_files(self) -> None:
        """Adds one part for each file name. Folders are left out, so a project can be moved."""
        digests_by_name = defaultdict(list)
        for file, digest in digests_with_imports(self._code.files).items():
            digests_by_name[file.name].append(digest)
        for name, digests in digests_by_name.items():
            self.parts[name] = Part(fingerprint(str(sorted(digests))), Location(0, name))
