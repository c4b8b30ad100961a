"""The `deepeval-multirun` command. It exits with 1 on a regression and with 2 on bad input.

Each command is the function of its name in the file of its name, which is loaded when called.
"""

from importlib import import_module
from pkgutil import iter_modules
from typing import Any

import typer
from typer.core import TyperGroup
from typer.main import get_command

_STYLE: dict[str, Any] = {
    "add_completion": False,
    "pretty_exceptions_enable": False,
    "rich_markup_mode": None,
}


class _Commands(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return [module.name for module in iter_modules(__path__) if module.name != "common"]

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in self.list_commands(ctx):
            return None
        command = typer.Typer(**_STYLE)
        command.command()(getattr(import_module(f"{__name__}.{cmd_name}"), cmd_name))
        return get_command(command)


app = typer.Typer(cls=_Commands, no_args_is_help=True, **_STYLE)


@app.callback()
def _main() -> None:
    """Review, gate and compare stored LLM test results, and plan what a run will cost."""
