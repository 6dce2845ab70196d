"""The command line: each module of `commands` defines one `command`, named after the module.

Those modules import NumPy, Numba and the rest of rwlm inside the command's body, so that help and
usage errors are instant.
"""

import logging
import os
import pkgutil
import signal
import sys
import time
from importlib import import_module
from pathlib import Path

import click

from rwlm.cli.values import check_values
from rwlm.errors import RwlmError

STARTED = time.monotonic()


class _Commands(click.Group):
    def list_commands(self, context: click.Context) -> list[str]:
        modules = pkgutil.iter_modules([str(Path(__file__).with_name("commands"))])
        return sorted(module.name.rstrip("_").replace("_", "-") for module in modules)

    def get_command(self, context: click.Context, name: str) -> click.Command | None:
        if name not in self.list_commands(context):
            return None
        module = "import_" if name == "import" else name.replace("-", "_")
        command = import_module(f"rwlm.cli.commands.{module}").command
        command.short_help = (command.help or "").partition("\n")[0]  # or click cuts it short
        check_values(command)
        return command


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True}
)
@click.version_option(package_name="rwlm")
def rwlm() -> None:
    """Train recurrent language models, measure perplexity, and rescore decoder output."""


def run(command: click.Command, name: str) -> None:
    """Run a command as the whole process: progress on stderr, and errors as one message."""
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # rwlm's own threads do all the products
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # end quietly when the reader of a pipe has left
    # As an exception, so that half-written files are removed
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    log = logging.getLogger("rwlm")
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    try:
        command(prog_name=name)
    except RwlmError as error:
        click.echo(f"Error: {error}", err=True)
        sys.exit(error.exit_status)
    except MemoryError as error:
        click.echo(f"Error: out of memory. {error}".rstrip(), err=True)
        sys.exit(1)
    except OSError as error:
        click.echo(f"Error: {error}", err=True)
        sys.exit(1)


def main() -> None:
    run(rwlm, "rwlm")
