"""rwlm classes"""

from typing import Any

import click

from rwlm.cli.word_options import text_and_vocabulary
from rwlm.config import Config
from rwlm.files import protect_inputs, write_text


@click.command()
@click.option("--num-classes", type=click.IntRange(min=1), required=True, help="How many.")
@click.option(
    "--method",
    type=click.Choice(["exchange", "frequency"]),
    default="exchange",
    help="Group words that have like neighbours, or like counts.",
)
@click.option("--vocab", metavar="FILE", help="The words to classify.  [default: those of TEXT]")
@text_and_vocabulary
def command(output: str, num_classes: int, method: str, **settings: Any) -> None:
    """Learn word classes from TEXT, and write a word and its class on each line."""
    protect_inputs(output, *settings["train"], settings["vocab"])
    from rwlm.tasks.word_lists import class_lines, read_corpus

    with write_text(output) as stream:
        stream.writelines(class_lines(read_corpus(Config(**settings)), num_classes, method))
