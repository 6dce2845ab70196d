"""Options that many commands share."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import click

Command: TypeAlias = Callable[..., None]


def with_parameters(function: Command, parameters: Sequence[Callable[..., Command]]) -> Command:
    """As if these decorators stood above `function`, in this order."""
    for parameter in reversed(parameters):
        function = parameter(function)
    return function


def _set_threads(context: click.Context, parameter: click.Parameter, count: int | None) -> None:
    if count is not None and not context.resilient_parsing:
        from rwlm.kernels.threads import set_threads

        set_threads(count)


threads = click.option(
    "--threads",
    type=click.IntRange(min=1),
    callback=_set_threads,
    expose_value=False,
    help="Threads to compute on.  [default: the cores that this process may use, up to 16]",
)
precision = click.option(
    "--precision",
    type=click.Choice(["fast", "float32"]),
    default="fast",
    help="'fast' multiplies integers where that keeps log probabilities within 0.01.",
)
encoding = click.option("--encoding", default="utf-8", help="Encoding of the text that is read.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print the figures as JSON.")
output = click.option("-o", "--output", default="-", metavar="PATH", help="Where to write.")


def _parse_shard(context: click.Context, parameter: click.Parameter, text: str) -> slice:
    index, _, count = text.partition("/")
    if not (index.isdecimal() and count.isdecimal() and 1 <= int(index) <= int(count) < 2**31):
        raise click.BadParameter(f"{text!r} is not I/N with I from 1 to N, such as 2/8.")
    return slice(int(index) - 1, None, int(count))


# The command receives a slice: `islice(items, shard.start, None, shard.step)` is its share.
shard = click.option(
    "--shard",
    default="1/1",
    metavar="I/N",
    callback=_parse_shard,
    help="Do only every Nth utterance or sentence, starting with the Ith (from 1).",
)
