"""What the source of a user's class or function says about it."""

from __future__ import annotations

import ast
import inspect
import sys
import textwrap
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from types import CodeType, FunctionType

_GROWS_OR_SHRINKS = ("append", "appendleft", "extend", "add", "put", "pop", "popleft")


@dataclass(frozen=True)
class Source:
    text: str
    mentions: frozenset[str]
    """Every name, attribute and string in it."""
    counts: frozenset[str]
    """The names that it adds to, as it would a counter or a log."""
    assigns: frozenset[str]
    """The attributes that it sets."""


def source_of(function: FunctionType) -> Source | None:
    """None for code that was typed at a prompt or made by `exec`."""
    return _read(function.__code__, function.__code__.co_filename)


def is_installed(thing: object) -> bool:
    """Whether a class or a function belongs to Python or to a package, and not to the project."""
    module = sys.modules.get(getattr(thing, "__module__", None) or "")
    return is_pythons(thing) or "-packages" in (getattr(module, "__file__", None) or "")


def is_pythons(thing: object) -> bool:
    return str(getattr(thing, "__module__", "")).partition(".")[0] in sys.stdlib_module_names


def functions_of(cls: type) -> Iterator[tuple[str, FunctionType]]:
    """Those that the class itself defines, without their decorators."""
    for name, member in vars(cls).items():
        if isinstance(member, property | cached_property):
            member = member.fget if isinstance(member, property) else member.func
        if inspect.isroutine(member) or inspect.isfunction(getattr(member, "__wrapped__", None)):
            function = inspect.unwrap(member)
            # A dataclass generates its dunder methods, which have no source and set nothing new.
            if isinstance(function, FunctionType) and (source_of(function) or name[:2] != "__"):
                yield name, function


def outside_values(function: FunctionType) -> dict[str, object]:
    """The globals and the enclosing function's variables that it mentions."""
    source = source_of(function)
    names = sorted(source.mentions) if source else function.__code__.co_names
    values = {name: function.__globals__[name] for name in names if name in function.__globals__}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # Not assigned yet.
            values[name] = cell.cell_contents
    values.pop("__class__", None)
    return values


def reached(classes: Iterable[type], starts: Iterable[str]) -> list[Source]:
    """The sources of the methods of those names, and of each method that they mention in turn."""
    unvisited = [(name, source_of(each)) for cls in classes for name, each in functions_of(cls)]
    found: list[Source] = []
    wanted = set(starts)
    while step := [source for name, source in unvisited if source and name in wanted]:
        unvisited = [(name, source) for name, source in unvisited if name not in wanted]
        found += step
        wanted = {name for source in step for name in source.mentions} - {"__init__"}
    return found


@lru_cache(maxsize=1024)
def _read(code: CodeType, _file: str) -> Source | None:
    try:
        text = inspect.getsource(code)
    except OSError:
        return None
    nodes: list[ast.AST] = []
    for whole in (textwrap.dedent(text), f"if 1:\n{text}"):  # A long string may defeat `dedent`.
        with suppress(SyntaxError):  # A lambda's lines need not be a whole statement.
            nodes = nodes or list(ast.walk(ast.parse(whole)))
    counted = [node.target for node in nodes if isinstance(node, ast.AugAssign)]
    attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
    counted += [node.value for node in attributes if node.attr in _GROWS_OR_SHRINKS]  # type: ignore[misc]
    return Source(
        text=text,
        mentions=frozenset(filter(None, map(_name, nodes))).union(code.co_names),
        counts=frozenset(filter(None, map(_name, counted))),
        assigns=frozenset(node.attr for node in attributes if isinstance(node.ctx, ast.Store)),
    )


def _name(node: ast.AST) -> str | None:
    match node:
        case ast.Name(id=name) | ast.Attribute(attr=name) | ast.Constant(value=str(name)):
            return name
        case ast.Subscript(value=inner):
            return _name(inner)
    return None
