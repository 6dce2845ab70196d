"""rwlm nbest-rescore"""

from itertools import islice
from typing import TYPE_CHECKING, Any

import click

from rwlm.cli import list_options, options
from rwlm.cli.model_options import model_argument
from rwlm.cli.rescoring_options import weight_options
from rwlm.errors import UsageError
from rwlm.files import protect_inputs

if TYPE_CHECKING:
    from rwlm.tasks.loading import ModelChoice


@click.command()
@model_argument
@click.argument("nbest")
@list_options.list_format
@click.option(
    "--emit",
    type=click.Choice(["best", "nbest", "scores"]),
    default="best",
    help="The best transcripts; the lists, re-ranked; or MODEL's score of each hypothesis, "
    "in input order.",
)
@weight_options
@list_options.context
@options.shard
@options.output
@options.encoding
@options.threads
def command(
    model: "ModelChoice",
    nbest: str,
    format: str,
    emit: str,
    chosen: dict[str, Any],
    arpa: str | None,
    context: str,
    shard: slice,
    output: str,
    encoding: str,
) -> None:
    """Rescore n-best lists with a language model.

    \b
    In natural logs, higher being better, whatever the base and sign of the lists:
        total = acoustic + S * mix(MODEL, old LM; L on MODEL) + P * words

    Scores are written as the format has them: negated natural logs for kaldi, log10 for srilm,
    and natural logs for moses and jsonl.
    """
    if context == "stream" and shard.step > 1:
        raise UsageError(
            "--context stream needs every utterance, so it cannot be used with --shard",
            hint="Split the lists by recording, and rescore each part on its own.",
        )
    protect_inputs(output, *model.paths, nbest)

    from rwlm.formats.nbest import read_lists, write_rescored
    from rwlm.tasks.loading import open_model
    from rwlm.tasks.nbest import rescore_lists

    lists = islice(read_lists(nbest, format, encoding), shard.start, None, shard.step)
    old_lm = open_model(arpa, encoding=encoding) if arpa else None
    rescored = rescore_lists(model.open(encoding), lists, chosen, old_lm, context)
    write_rescored(rescored, output, format, emit)
