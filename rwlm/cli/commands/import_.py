"""rwlm import"""

import logging
from pkgutil import resolve_name
from typing import Any

import click

from rwlm.cli import options

# Each is a function from a `formats.exchange.Source` to a `StoredModel`.
READERS = {
    "rwthlm": "rwlm.formats.rwthlm.conversion:import_model",
    "pytorch": "rwlm.formats.frameworks.pytorch:import_model",
    "chainer": "rwlm.formats.frameworks.chainer:import_model",
    "tensorflow": "rwlm.formats.frameworks.tensorflow:import_model",
}


def _settings(
    context: click.Context, parameter: click.Parameter, texts: tuple[str, ...]
) -> dict[str, str]:
    for text in texts:
        if "=" not in text:
            raise click.BadParameter(f"{text!r} is not NAME=VALUE, such as forget-bias=0.")
    return dict(text.split("=", 1) for text in texts)


@click.command()
@click.argument("file")
@click.argument("model")
@click.option(
    "--from", "program", type=click.Choice(list(READERS)), required=True, help="What wrote FILE."
)
@click.option("--vocab", required=True, metavar="FILE", help="The words, one a line, in id order.")
@click.option("--end", metavar="WORD", help="The sentence end.  [default: </s> or <eos>]")
@click.option("--unknown", metavar="WORD", help="The unknown-word token.  [default: <unk>]")
@click.option(
    "--context",
    type=click.Choice(["sentence", "stream"]),
    default="sentence",
    help="'stream' if training carried the state on across sentences.",
)
@click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="NAME=VALUE",
    callback=_settings,
    help="A setting that FILE does not record, such as forget-bias=0, cell-clip=3 or "
    "activation=relu. Repeatable.",
)
@click.option("--overwrite", is_flag=True, help="Replace an existing MODEL.")
@options.encoding
def command(file: str, model: str, program: str, overwrite: bool, **described: Any) -> None:
    """Convert another program's language model, FILE, into the rwlm model MODEL."""
    from rwlm.formats.exchange import Destination, Source
    from rwlm.formats.model_file import write_model

    if model == "-":
        raise click.UsageError("A model is not written to stdout, so MODEL cannot be -.")
    source = Source(file, **described)
    path = Destination(model, overwrite, (file, source.vocab)).claim()
    stored = resolve_name(READERS[program])(source)
    stored.notes["imported_from"] = program
    write_model(path, stored)
    logging.getLogger("rwlm").info(
        f"Wrote {model}: {stored.network.architecture.layers}, {len(stored.vocabulary):,} words"
    )
