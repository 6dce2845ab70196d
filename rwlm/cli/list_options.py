"""What the commands that read n-best lists share."""

import click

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
