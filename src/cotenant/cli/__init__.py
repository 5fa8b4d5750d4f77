"""The `cotenant` command. Each module in `commands` is one subcommand, imported only when it runs."""

import importlib
import pkgutil
from typing import Any

import click

from cotenant.cli import commands
from cotenant.model.errors import CotenantError

EXIT_REFUSED = 1
EXIT_COULD_NOT_RUN = 2


class _CouldNotRun(click.ClickException):
    exit_code = EXIT_COULD_NOT_RUN


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name for module in pkgutil.iter_modules(commands.__path__))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = importlib.import_module(f"{commands.__name__}.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except CotenantError as error:
            raise _CouldNotRun(str(error)) from error


@click.group(
    "cotenant", cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(package_name="cotenant")
def main() -> None:
    """Run batch work in the capacity that services leave idle, without hurting them.

    Exit codes: 0 done, 1 policy refused, 2 could not run.
    """
