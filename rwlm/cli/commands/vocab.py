"""rwlm vocab"""

from typing import Any

import click

from rwlm.cli.word_options import text_and_vocabulary
from rwlm.config import Config
from rwlm.files import protect_inputs, write_text


@click.command()
@text_and_vocabulary
@click.option("--counts", is_flag=True, help="Add each word's count, after a tab.")
def command(output: str, counts: bool, **settings: Any) -> None:
    """List the words of TEXT, the most frequent first."""
    protect_inputs(output, *settings["train"])
    from rwlm.tasks.word_lists import read_corpus, vocabulary_lines

    with write_text(output) as stream:
        stream.writelines(vocabulary_lines(read_corpus(Config(**settings)), counts))
