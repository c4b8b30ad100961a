"""Collects what the user's classes and functions depend on, for the cache's description.

`cache_values.py` reports each of the user's classes, functions and modules that it meets in a
value. `cache_description.py` then describes the variables and the files that were collected here.
"""

from __future__ import annotations

import os
import sys
from collections import deque
from collections.abc import Mapping
from pathlib import Path
from types import FunctionType, MemberDescriptorType, ModuleType
from typing import NamedTuple

from deepeval.models import DeepEvalBaseLLM

from deepeval_multirun.adapter import user_code


class Namespace(NamedTuple):
    """Some variables of a judge, a class, a function, a module or the environment."""

    label: str
    """What precedes the dot in the name of each variable's part."""
    owner: object
    variables: Mapping[str, object]


class CodeDependencies:
    """The user's code that one description has met so far, and what that code refers to."""

    def __init__(self, judge: object) -> None:
        self.unread: deque[Namespace] = deque()
        """The variables that have been found, and are still to be described."""
        self.names: set[str] = set()
        """The names and strings in the code. Any of them may be the name of a variable."""
        self.files: set[Path] = set()
        self._judges_package = type(judge).__module__.partition(".")[0]
        self._labels: dict[type | FunctionType, str] = {}
        self._modules: dict[ModuleType, None] = {}  # A set that keeps its order.

    @property
    def found_any(self) -> bool:
        return bool(self._labels or self._modules)

    def is_users(self, code: type | FunctionType | ModuleType) -> bool:
        """Returns whether code is the user's. The judge's package is, even if it is installed."""
        if isinstance(code, ModuleType):
            module_name = code.__name__
        elif isinstance(code, FunctionType):
            # A decorator copies `__module__` from the function that it wraps, but not the globals.
            module_name = code.__globals__.get("__name__", "made by exec")
        elif code.__module__ == "abc" and issubclass(code, DeepEvalBaseLLM):
            # A judge's class that was made by calling `type(...)` gets the module of its metaclass.
            return True
        else:
            module_name = code.__module__
        return user_code.is_users_module(module_name, [self._judges_package])

    def add_class(self, cls: type) -> str:
        """Collects a class's members and its module, and returns the class's label."""
        if cls not in self._labels:
            self.unread.append(Namespace(self._new_label(cls), cls, _members_of(cls)))
            self.add_module(sys.modules.get(cls.__module__))
        return self._labels[cls]

    def add_function(self, function: FunctionType) -> str:
        """Collects a function's variables, file and imports, and returns the function's label."""
        if function in self._labels:
            return self._labels[function]
        code = function.__code__
        used = user_code.variables_used_by(function)
        own_variables = {name: used[name] for name in code.co_freevars if name in used}
        own_variables["defaults"] = [function.__defaults__, function.__kwdefaults__]
        used_globals = {name: used[name] for name in used if name not in code.co_freevars}

        label = self._new_label(function)
        module_name = str(function.__globals__.get("__name__"))
        self.unread.append(Namespace(label, function, own_variables))
        self.unread.append(Namespace(module_name, function.__globals__, used_globals))
        self.names |= user_code.names_in(function)
        self.files.add(Path(code.co_filename))
        # An import that is not loaded yet has no variables, and counts by its file's text alone.
        for module in _loaded_imports_of(function):
            self.add_module(module)
        return label

    def add_module(self, module: object) -> None:
        """Collects a module and its file, if the module is one of the user's."""
        if isinstance(module, ModuleType) and self.is_users(module):
            self._modules[module] = None
            self.files.add(Path(vars(module).get("__file__") or ""))

    def variables_reached_by_name(self) -> list[Namespace]:
        """Returns the variables of the modules, and of the environment, whose names the code has.

        Bytecode does not say which object an attribute is read from. So `config.MODEL` and
        `os.getenv("MODEL")` are both found by looking for the name MODEL in all these places.
        """
        namespaces = [Namespace(module.__name__, module, vars(module)) for module in self._modules]
        namespaces.append(Namespace("environ", os.environ, os.environ))
        reached = []
        for label, owner, variables in namespaces:
            names = sorted(self.names.intersection(variables))
            reached.append(Namespace(label, owner, {name: variables[name] for name in names}))
        return reached

    def _new_label(self, code: type | FunctionType) -> str:
        """Labels code by its name, with one more prime (') for each earlier use of that name."""
        name = code.__qualname__
        namesakes = [label for label in self._labels.values() if label.rstrip("'") == name]
        self._labels[code] = name + "'" * len(namesakes)
        return self._labels[code]


def _members_of(cls: type) -> dict[str, object]:
    """Returns the constants and the methods that a class defines. Methods keep their decorators.

    `__init__` is left out, since its effects show in the instance's attributes.
    """
    methods = {name for name, _ in user_code.methods_of(cls)} - {"__init__"}
    members = {}
    for name, member in vars(cls).items():
        is_pythons_own = name.startswith(("__", "_abc")) and name not in methods
        is_slot = isinstance(member, MemberDescriptorType)
        if not is_pythons_own and not is_slot:
            members[name] = user_code.unwrap_descriptor(member)
    return members


def _loaded_imports_of(function: FunctionType) -> list[ModuleType]:
    """Returns the modules that a function imports in its body, if they are loaded already."""
    package = function.__globals__.get("__package__")
    modules = []
    for name in user_code.operands_of(function.__code__, "IMPORT_NAME"):
        as_relative_import = f"{package}.{name}".rstrip(".")
        for full_name in (name, as_relative_import):
            if module := sys.modules.get(full_name):
                modules.append(module)
    return modules
