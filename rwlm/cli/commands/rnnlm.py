"""rwlm rnnlm"""

import click

from rwlm.cli import options
from rwlm.errors import UsageError


@click.command()
@click.option("-rnnlm", "--rnnlm", "model", required=True, metavar="MODEL")
@click.option("-test", "--test", "text", required=True, metavar="FILE", help="`id words` lines.")
@click.option("-nbest", "--nbest", is_flag=True, help="Print a score for each line. Required.")
@click.option("-independent", "--independent", is_flag=True, help="Start each line afresh.")
@click.option("-debug", "--debug", type=int, expose_value=False, help="Ignored.")
@click.option("--no-ids", is_flag=True, help="Lines have no id, as for faster-rnnlm.")
@click.option(
    "-nce-accurate-test",
    "--nce-accurate-test",
    "faster_rnnlm_option",
    type=int,
    help="An option of faster-rnnlm, so it implies --no-ids.",
)
@options.encoding
@options.precision
@options.threads
def command(
    model: str,
    text: str,
    nbest: bool,
    independent: bool,
    no_ids: bool,
    faster_rnnlm_option: int | None,
    encoding: str,
    precision: str,
) -> None:
    """Stand in for the rnnlm program in a Kaldi recipe.

    Prints the log10 probability of each line, its sentence end included.
    """
    if not nbest:
        raise UsageError(
            "only the -nbest mode of rnnlm is offered",
            hint="For a perplexity, run: rwlm evaluate-perplexity MODEL TEXT",
        )

    from rwlm.tasks.loading import open_model
    from rwlm.tasks.rnnlm import rnnlm_scores
    from rwlm.text import read_lines

    no_ids = no_ids or faster_rnnlm_option is not None
    lines = (line for _, line in read_lines(text, encoding))
    lm = open_model(model, precision, encoding)
    for score in rnnlm_scores(lm, lines, has_ids=not no_ids, independent=independent or no_ids):
        print(f"{score:.6f}")
