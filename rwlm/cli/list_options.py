"""What the commands that read n-best lists share."""

from pathlib import Path

import click

from rwlm.errors import UsageError
from rwlm.files import PathLike
from rwlm.formats.nbest import FORMATS
from rwlm.lm.tokeniser import RULES

list_format = click.option(
    "--format",
    type=click.Choice(FORMATS),
    required=True,
    help="The format of NBEST, which is a folder for kaldi and srilm.",
)
context = click.option(
    "--context",
    type=click.Choice(["sentence", "stream"]),
    default="sentence",
    help="'stream' carries the state on from the best hypothesis of the utterance before.",
)
rule_names = click.Choice(list(RULES))


def protect_inputs(output: str, *inputs: PathLike | None) -> None:
    """Refuse an output that would replace an input, or a file in a folder of inputs."""
    target = Path(output).resolve()
    if output == "-" or not target.is_file():
        return
    if any(Path(path).resolve() in (target, target.parent) for path in filter(None, inputs)):
        raise UsageError(
            f"{output}: is also an input, or exists in a folder of inputs",
            hint="Name another file with -o.",
        )
