"""rwlm warm-up"""

import click

from rwlm.cli import options
from rwlm.errors import RwlmError


@click.command()
@click.option("--layers", metavar="LIST", help="As for train, to compile other kinds of cell.")
@click.option("--optimizer", type=click.Choice(["adamw", "sgd"]), default="adamw")
@options.precision
@options.threads
def command(layers: str | None, optimizer: str, precision: str) -> None:
    """Compile the kernels for this CPU now, so that later jobs start at once.

    Prints the folder that keeps them. NUMBA_CACHE_DIR chooses where it is.
    """
    from rwlm.kernels.cache import folder
    from rwlm.tasks.warm_up import warm_up

    if folder() is None:
        raise RwlmError(
            "there is no folder to keep compiled kernels in",
            hint="Set NUMBA_CACHE_DIR to a folder that you can write to.",
        )
    warm_up(layers, optimizer, precision)
    click.echo(folder())
