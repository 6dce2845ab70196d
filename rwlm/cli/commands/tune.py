"""rwlm tune"""

import json
from typing import TYPE_CHECKING, Any

import click

from rwlm.cli import list_options, options
from rwlm.cli.model_options import model_argument
from rwlm.cli.rescoring_options import weight_options
from rwlm.files import protect_inputs, write_text

if TYPE_CHECKING:
    from rwlm.tasks.loading import ModelChoice

_REPORT = """\
# Tuned on {utterances} utterances, {words} words.
# WER {first_pass_wer:.2f}% in the first pass, {wer:.2f}% now, {oracle_wer:.2f}% at best (oracle).
# 95% intervals: WER {interval[0]:.2f} to {interval[1]:.2f}, \
change {difference_interval[0]:+.2f} to {difference_interval[1]:+.2f}.
"""


@click.command()
@model_argument
@click.argument("nbest")
@list_options.list_format
@click.option("--ref", required=True, metavar="FILE", help="References: `utterance words` lines.")
@click.option(
    "--normalise",
    type=list_options.rule_names,
    help="Applied to both sides before errors are counted.  [default: MODEL's rule]",
)
@weight_options
@list_options.context
@options.output
@options.as_json
@options.encoding
@options.threads
def command(
    model: "ModelChoice",
    nbest: str,
    format: str,
    ref: str,
    normalise: str | None,
    chosen: dict[str, Any],
    arpa: str | None,
    context: str,
    output: str,
    as_json: bool,
    encoding: str,
) -> None:
    """Find the rescoring weights with the fewest word errors.

    NBEST holds the lists of a development set. Weights that you give stay fixed, and the others
    are searched. The result is a file for --weights.
    """
    protect_inputs(output, *model.paths, nbest, ref)

    from rwlm.formats.nbest import read_lists
    from rwlm.lm.tokenised import tokeniser_of
    from rwlm.tasks.loading import open_model
    from rwlm.tasks.tuning import tune
    from rwlm.tasks.wer import References

    with write_text(output) as stream:
        new_lm = model.open(encoding)
        old_lm = open_model(arpa, encoding=encoding) if arpa else None
        references = References(ref, normalise or tokeniser_of(new_lm).rule, encoding)
        lists = read_lists(nbest, format, encoding)
        weights, figures = tune(new_lm, lists, references, chosen, old_lm, context)
        toml = _REPORT.format(**figures) + weights.as_toml()
        if output != "-":
            stream.write(toml)
    click.echo(json.dumps(weights.by_option() | figures) if as_json else toml.rstrip())
