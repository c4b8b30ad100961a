"""Tells the user's own code from installed packages, and finds what that code refers to.

The functions here only inspect objects and bytecode. They call and import none of the user's code.

Stored fingerprints depend on their results, through `frozen_description.py`. So if the cache needs
to see something else, give it a function of its own in `cache_code.py`, and leave these unchanged.
"""

from __future__ import annotations

import dis
import inspect
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path
from types import CodeType, FunctionType, MemberDescriptorType
from typing import Any

_INSTALL_FOLDERS = (
    *site.getsitepackages(),
    site.getusersitepackages(),
    sysconfig.get_path("stdlib"),
)
_INSTALL_FOLDER_NAMES = {"site-packages", "dist-packages"}
_LIBRARY_PACKAGES = {*sys.stdlib_module_names, "deepeval", "deepeval_multirun"}


def is_users_module(name: object, extra_packages: Iterable[str] = ()) -> bool:
    """Returns whether the module of this name is the user's own, as opposed to an installed one.

    The `extra_packages` count as the user's even if they are installed. The standard library,
    DeepEval and this library never do.
    """
    if not isinstance(name, str):
        return False
    package = name.partition(".")[0]
    if package in _LIBRARY_PACKAGES:
        return False
    path = getattr(sys.modules.get(name), "__file__", None)
    return package in extra_packages or not path or not is_installed(path)


@lru_cache(maxsize=10_000)
def is_installed(path: str | Path) -> bool:
    """Returns whether a path is inside an installed package or the standard library."""
    path = Path(path)
    if _INSTALL_FOLDER_NAMES.intersection(path.parts):
        return True
    return any(path.is_relative_to(folder) for folder in _INSTALL_FOLDERS)


def attributes_of(value: object) -> dict[str, Any]:
    """Returns an object's public slots, and all that its `__dict__` holds."""
    attributes = {}
    for cls in type(value).__mro__:
        for name in vars(cls).get("__slots__", ()):
            if not name.startswith("_"):
                attributes[name] = getattr(value, name, None)
    if has_instance_dict(value):
        attributes.update(getattr(value, "__dict__", ()))
    return attributes


def slots_of(value: object) -> dict[str, Any]:
    """Returns the value in each of an object's slots, including the private ones."""
    names = [slot.__name__ for slot in slot_descriptors(type(value))]
    return {name: getattr(value, name, None) for name in names if name != "__pydantic_fields_set__"}


def slot_descriptors(cls: type) -> Iterator[MemberDescriptorType]:
    """Yields the descriptor of each slot that a class or one of its bases declares."""
    for base in cls.__mro__:
        if "__slots__" in vars(base):
            for member in vars(base).values():
                if isinstance(member, MemberDescriptorType):
                    yield member


def has_instance_dict(value: object) -> bool:
    """Returns whether an object has a `__dict__`. Unlike `hasattr`, it runs no `__getattr__`."""
    return type(value).__dictoffset__ != 0


def methods_of(cls: type) -> Iterator[tuple[str, FunctionType]]:
    """Yields the name and the undecorated function of each method and property of a class.

    Inherited methods are left out, and so are generated ones, such as a dataclass's `__eq__`.
    """
    for name, member in vars(cls).items():
        if not is_descriptor(member):
            continue
        function = undecorated_function(unwrap_descriptor(member))
        if function is None:
            continue
        is_generated = name.startswith("__") and function.__code__.co_filename.startswith("<")
        if not is_generated:
            yield name, function


def is_descriptor(member: object) -> bool:
    return hasattr(type(member), "__get__")


def unwrap_descriptor(member: object) -> object:
    """Returns the function of a property, static method or class method, or else the member."""
    if isinstance(member, property):
        return member.fget
    if isinstance(member, cached_property):
        return member.func
    if isinstance(member, staticmethod | classmethod):
        return member.__func__
    return member


def undecorated_function(value: Any) -> FunctionType | None:
    """Returns the function under any decorators such as `lru_cache`, or None for a non-function."""
    if not isinstance(value, type) and "__wrapped__" in attributes_of(value):
        value = inspect.unwrap(value)
    return value if isinstance(value, FunctionType) else None


def variables_used_by(function: FunctionType) -> dict[str, object]:
    """Returns the current values of the globals and the closure variables that a function uses."""
    code = function.__code__
    variables = {}
    for name in operands_of(code, "LOAD_GLOBAL", "LOAD_NAME"):
        if name in function.__globals__:
            variables[name] = function.__globals__[name]
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # The variable has not been assigned yet.
            variables[name] = cell.cell_contents
    variables.pop("__class__", None)  # Python adds this to any method that calls `super()`.
    return variables


def names_in(function: FunctionType) -> set[str]:
    """Returns every name of a global, attribute or module, and every string, in a function."""
    names: set[str] = set()
    for code in with_nested_code(function.__code__):
        names.update(code.co_names)
        names.update(constant for constant in code.co_consts if isinstance(constant, str))
    return names


@lru_cache(maxsize=10_000)
def operands_of(code: CodeType, *operations: str) -> list[str]:
    """Returns the sorted names that these bytecode operations act on, in nested code too."""
    names = set()
    for block in with_nested_code(code):
        for instruction in dis.get_instructions(block):
            if instruction.opname in operations:
                names.add(instruction.argval)
    return sorted(names)


def with_nested_code(code: CodeType) -> list[CodeType]:
    """Returns a code object, followed by those of the functions and classes defined inside it."""
    blocks = [code]
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            blocks += with_nested_code(constant)
    return blocks
