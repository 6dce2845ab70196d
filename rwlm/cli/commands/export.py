"""rwlm export"""

from pkgutil import resolve_name

import click

# Each is a function of a `StoredModel` and a `formats.exchange.Destination`.
WRITERS = {
    "rwthlm": "rwlm.formats.rwthlm.conversion:export_model",
    "pytorch": "rwlm.formats.frameworks.pytorch_export:export_model",
    "onnx": "rwlm.formats.frameworks.onnx_export:export_model",
    "word2vec": "rwlm.formats.word2vec:export_vectors",
}


@click.command()
@click.argument("model")
@click.argument("file")
@click.option(
    "--to", "program", type=click.Choice(list(WRITERS)), required=True, help="The format of FILE."
)
@click.option("--overwrite", is_flag=True, help="Replace FILE and the files written beside it.")
def command(model: str, file: str, program: str, overwrite: bool) -> None:
    """Write the rwlm model MODEL, or its word vectors, as FILE for another program."""
    from rwlm.formats.exchange import Destination
    from rwlm.formats.model_file import read_model

    if file == "-" and program != "word2vec":
        raise click.UsageError(f"--to {program} writes several files, so FILE cannot be -.")
    destination = Destination(file, overwrite, (model,))
    destination.claim()
    resolve_name(WRITERS[program])(read_model(model), destination)
