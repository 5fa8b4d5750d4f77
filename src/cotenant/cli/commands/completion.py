"""`cotenant completion`: the script that teaches a shell to complete commands, options and paths."""

import click

from cotenant.cli import PROGRAM


@click.command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def command(context: click.Context, shell: str) -> None:
    """Print the completion script for a shell.

    It completes commands, options, their choices and paths, and contacts no cluster. Bash must be 4.4 or later.

    \b
    Examples:
      eval "$(cotenant completion bash)"     in ~/.bashrc
      eval "$(cotenant completion zsh)"      in ~/.zshrc, after compinit
      cotenant completion fish > ~/.config/fish/completions/cotenant.fish
    """
    from click.shell_completion import BashComplete, FishComplete, ZshComplete

    dialect = {"bash": BashComplete, "zsh": ZshComplete, "fish": FishComplete}[shell]
    click.echo(dialect(context.find_root().command, {}, PROGRAM, f"_{PROGRAM.upper()}_COMPLETE").source(), nl=False)
