"""What `rwlm vocab` and `rwlm classes` share."""

from collections.abc import Callable
from typing import Any

import click

from rwlm.cli import options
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


def text_and_vocabulary(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function gets `output`, and the rest under the names of `Config`."""
    for parameter in reversed(_PARAMETERS):
        function = parameter(function)
    return function
