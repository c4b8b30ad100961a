"""What the source of a user's class or function says about it."""

from __future__ import annotations

import ast
import dis
import importlib.util
import inspect
import sys
import textwrap
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from types import CodeType, FunctionType, ModuleType

_GROWS_OR_SHRINKS = ("append", "appendleft", "extend", "add", "put", "pop", "popleft")


@dataclass(frozen=True)
class Source:
    text: str
    mentions: frozenset[str]
    """Every name, attribute and string in it."""
    counts: frozenset[str]
    """The attributes that it adds to, as it would a counter or a log."""
    assigns: frozenset[str]
    """The attributes that it sets."""
    writes: frozenset[str]
    """The variables that it adds to, or declares `global` or `nonlocal`."""
    imports: tuple[str, ...]
    """The modules that it imports for itself."""


def source_of(function: FunctionType) -> Source | None:
    """None for code that was typed at a prompt or made by `exec`."""
    return _read(function.__code__, function.__code__.co_filename)


def is_installed(thing: object) -> bool:
    """Whether a module, class or function is Python's or a package's, and not the project's."""
    module = sys.modules.get(module_of(thing))
    return is_pythons(thing) or "-packages" in (getattr(module, "__file__", None) or "")


def is_pythons(thing: object) -> bool:
    return package_of(thing) in sys.stdlib_module_names


def module_of(thing: object) -> str:
    return thing.__name__ if type(thing) is ModuleType else str(getattr(thing, "__module__", ""))


def package_of(thing: object) -> str:
    return module_of(thing).partition(".")[0]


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
    """The globals and the enclosing function's variables that it uses."""
    names = _globals_read(function.__code__)
    values = {name: function.__globals__[name] for name in names if name in function.__globals__}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # Not assigned yet.
            values[name] = cell.cell_contents
    values.pop("__class__", None)
    return values


def imported_inside(function: FunctionType, source: Source) -> Iterator[ModuleType]:
    """The project's modules that it imports when it runs, loaded now."""
    for name in source.imports:
        with suppress(ImportError):
            whole = importlib.util.resolve_name(name, function.__globals__.get("__package__"))
            top = whole.partition(".")[0]
            spec = importlib.util.find_spec(top)
            if spec and (top == package_of(function) or "-packages" not in str(spec)):
                yield importlib.import_module(whole)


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
def _globals_read(code: CodeType) -> tuple[str, ...]:
    """Not a local or an attribute that merely shares a global's name."""
    own = (each.argval for each in dis.get_instructions(code) if each.opname == "LOAD_GLOBAL")
    inner = (_globals_read(each) for each in code.co_consts if isinstance(each, CodeType))
    return tuple(sorted(set(own).union(*inner)))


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
    changed = list(map(_container, counted))
    return Source(
        text=text,
        mentions=frozenset(filter(None, map(_name, nodes))).union(code.co_names),
        counts=frozenset(node.attr for node in changed if isinstance(node, ast.Attribute)),
        assigns=frozenset(node.attr for node in attributes if isinstance(node.ctx, ast.Store)),
        writes=frozenset(node.id for node in changed if isinstance(node, ast.Name)).union(
            *(node.names for node in nodes if isinstance(node, ast.Global | ast.Nonlocal))
        ),
        imports=tuple(name for node in nodes for name in _modules(node)),
    )


def _container(node: ast.AST) -> ast.AST:
    return _container(node.value) if isinstance(node, ast.Subscript) else node


def _modules(node: ast.AST) -> list[str]:
    if isinstance(node, ast.ImportFrom):  # Each name may be a module too.
        parent = "." * node.level + (node.module or "")
        dot = "." if node.module else ""
        return [parent, *(f"{parent}{dot}{each.name}" for each in node.names)]
    return [each.name for each in node.names] if isinstance(node, ast.Import) else []


def _name(node: ast.AST) -> str | None:
    match node:
        case ast.Name(id=name) | ast.Attribute(attr=name) | ast.Constant(value=str(name)):
            return name
    return None
