"""What `rwlm vocab` and `rwlm classes` share."""

import click

from rwlm.cli import options
from rwlm.cli.options import Command, with_parameters
from rwlm.text import UNKNOWN

_PARAMETERS = [
    click.argument("train", metavar="TEXT...", nargs=-1, required=True),
    options.output,
    click.option(
        "--max-words",
        type=click.IntRange(min=3),
        help="Keep only this many of the most frequent words, the end and unknown tokens included.",
    ),
    click.option(
        "--min-count", type=click.IntRange(min=1), default=1, help="Keep words seen this often."
    ),
    click.option("--unknown", default=UNKNOWN, metavar="WORD", help="Stands for all other words."),
    options.encoding,
    options.threads,
]


def text_and_vocabulary(function: Command) -> Command:
    """The function gets `output`, and the rest under the names of `Config`."""
    return with_parameters(function, _PARAMETERS)
