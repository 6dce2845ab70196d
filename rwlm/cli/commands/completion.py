"""rwlm completion"""

import click
from click.shell_completion import get_completion_class


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def command(context: click.Context, shell: str) -> None:
    """Print the script that makes a shell complete rwlm's commands and options.

    For example, put into ~/.bashrc:  eval "$(rwlm completion bash)"
    """
    completion = get_completion_class(shell)
    assert completion is not None
    click.echo(completion(context.find_root().command, {}, "rwlm", "_RWLM_COMPLETE").source())
