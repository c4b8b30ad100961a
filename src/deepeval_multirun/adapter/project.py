"""What is the user's own code, and what it refers to. Nothing here runs or imports any of it."""

from __future__ import annotations

import ast
import dis
import importlib.util
import inspect
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property, lru_cache
from hashlib import sha256
from pathlib import Path
from types import CodeType, FunctionType, MemberDescriptorType, ModuleType
from typing import Any

_PACKAGES = (*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib"))
_NEVER_THE_USERS = {*sys.stdlib_module_names, "deepeval", "deepeval_multirun"}


def is_projects(module: object, also: Iterable[str] = ()) -> bool:
    """Whether the module of that name is the user's, or is in one of the packages `also`."""
    package = str(module).partition(".")[0]
    if not isinstance(module, str) or package in _NEVER_THE_USERS:
        return False
    path = getattr(sys.modules.get(module), "__file__", None)
    return package in also or not (path and _is_installed(path))


def function_in(value: object) -> FunctionType | None:
    """Without its decorators, such as `lru_cache`."""
    is_wrapper = not isinstance(value, type) and "__wrapped__" in attributes_of(value)
    function = inspect.unwrap(value) if is_wrapper else value  # type: ignore[arg-type]
    return function if isinstance(function, FunctionType) else None


def attributes_of(value: object) -> dict[str, Any]:
    names = [name for cls in type(value).__mro__ for name in vars(cls).get("__slots__", ())]
    slots = {name: getattr(value, name, None) for name in names if not name.startswith("_")}
    return slots | dict(getattr(value, "__dict__", ()) if type(value).__dictoffset__ else ())


def slots_of(value: object) -> dict[str, Any]:
    """The private ones too."""
    classes = (cls for cls in type(value).__mro__ if "__slots__" in vars(cls))
    slots = (each for cls in classes for each in vars(cls).values())
    names = (each.__name__ for each in slots if isinstance(each, MemberDescriptorType))
    return {name: getattr(value, name, None) for name in names if name != "__pydantic_fields_set__"}


def members_of(cls: type) -> dict[str, object]:
    """Its constants and its methods, with their decorators. `__init__` shows in its effects."""
    written = {name for name, _ in methods_of(cls)} - {"__init__"}
    return {
        name: _behind(member)
        for name, member in vars(cls).items()
        if (name in written or not name.startswith(("__", "_abc")))
        and not isinstance(member, MemberDescriptorType)
    }


def constants_of(cls: type) -> dict[str, object]:
    return {
        name: value
        for name, value in vars(cls).items()
        if not (name.startswith(("__", "_abc")) or hasattr(type(value), "__get__"))
    }


def methods_of(cls: type) -> Iterator[tuple[str, FunctionType]]:
    """Those that were written in the class itself, and not generated as a dataclass's are."""
    for name, member in vars(cls).items():
        function = function_in(_behind(member)) if hasattr(type(member), "__get__") else None
        if function and not (name[:2] == "__" and function.__code__.co_filename[0] == "<"):
            yield name, function


def variables_of(function: FunctionType) -> dict[str, object]:
    """The globals and the enclosing function's variables that it uses."""
    known = function.__globals__
    values = {
        name: known[name]
        for name in _operands(function.__code__, "LOAD_GLOBAL", "LOAD_NAME")
        if name in known
    }
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # Not assigned yet.
            values[name] = cell.cell_contents
    values.pop("__class__", None)
    return values


def names_in(function: FunctionType) -> set[str]:
    """The globals, attributes, modules and texts that it spells out."""
    spelt = (name for each in nested(function.__code__) for name in each.co_names + each.co_consts)
    return {name for name in spelt if isinstance(name, str)}


def loaded_imports(function: FunctionType) -> list[ModuleType]:
    """The modules that it imports for itself, as far as they are loaded already."""
    names, package = (
        _operands(function.__code__, "IMPORT_NAME"),
        function.__globals__.get("__package__"),
    )
    whole = (each for name in names for each in (name, f"{package}.{name}".rstrip(".")))
    return [sys.modules[name] for name in whole if sys.modules.get(name)]


def nested(code: CodeType) -> list[CodeType]:
    inner = (each for each in code.co_consts if isinstance(each, CodeType))
    return [code, *(deeper for each in inner for deeper in nested(each))]


def with_imports(files: Iterable[Path]) -> dict[Path, str]:
    """A digest of each of those files, and of each file of the project that they import in turn."""
    digests: dict[Path, str] = {}
    unread = list(files)
    while unread:
        if (file := unread.pop()) not in digests:
            with suppress(OSError):  # A notebook's cell is no file.
                digests[file], imports = _read(file, file.stat().st_mtime_ns, file.stat().st_size)
                unread += imports
    return digests


@lru_cache(maxsize=10_000)
def _read(file: Path, *state: int) -> tuple[str, list[Path]]:
    text, imports = file.read_bytes(), []
    with suppress(SyntaxError, ValueError):  # It has no imports that would work.
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.Import | ast.ImportFrom):
                parent, level = getattr(node, "module", None) or "", getattr(node, "level", 0)
                for name in node.names:
                    parts = f"{parent}.{name.name}".strip(".").split(".")
                    imports += _files(parts, file.parents[level - 1] if level else None, file)
    return sha256(text).hexdigest(), imports


def _files(parts: list[str], folder: Path | None, importer: Path) -> list[Path]:
    """Those that importing a dotted name would run."""
    folders = [folder] if folder else []
    with suppress(ImportError, ValueError):
        # For a name with no dot, this imports nothing.
        if (
            not folder
            and is_projects(parts[0], parts)
            and (s := importlib.util.find_spec(parts[0]))
        ):
            homes = map(Path, s.submodule_search_locations or [str(s.origin)])
            # An installed judge's own package counts too.
            folders = [h.parent for h in homes if not _is_installed(h) or h in importer.parents]
    modules = [each.joinpath(*parts[: n + 1]) for each in folders for n in range(len(parts))]
    files = (file for each in modules for file in (each / "__init__.py", each.with_suffix(".py")))
    return [
        file for file in (*files, *([folder / "__init__.py"] if folder else ())) if file.is_file()
    ]


@lru_cache(maxsize=10_000)
def _is_installed(path: str | Path) -> bool:
    by_name = {"site-packages", "dist-packages"} & set(Path(path).parts)
    return bool(by_name) or any(map(Path(path).is_relative_to, _PACKAGES))


@lru_cache(maxsize=10_000)
def _operands(code: CodeType, *operations: str) -> list[str]:
    steps = (step for each in nested(code) for step in dis.get_instructions(each))
    return sorted({step.argval for step in steps if step.opname in operations})


def _behind(member: object) -> object:
    if isinstance(member, property | cached_property):
        return member.fget if isinstance(member, property) else member.func
    return member.__func__ if isinstance(member, staticmethod | classmethod) else member
