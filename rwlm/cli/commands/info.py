"""rwlm info"""

import json

import click

from rwlm.cli import options
from rwlm.files import write_text


@click.command()
@click.argument("model")
@options.as_json
def command(model: str, as_json: bool) -> None:
    """Describe a model or a checkpoint, and check that it is whole."""
    from rwlm.tasks.info import as_text, describe

    description = describe(model)
    with write_text("-") as out:
        print(json.dumps(description) if as_json else as_text(description), file=out)
