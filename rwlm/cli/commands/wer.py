"""rwlm wer"""

import json

import click

from rwlm.cli import list_options, options

_RATE = (
    "WER {wer:.2f}% (95% interval {interval[0]:.2f} to {interval[1]:.2f}): {errors} errors in "
    "{words} words\n  {substitutions} substitutions, {insertions} insertions, {deletions} "
    "deletions; {utterances_with_errors} of {utterances} utterances wrong"
)
_CHANGE = (
    "Second minus first: {difference:+.2f} points (95% interval {difference_interval[0]:+.2f} to "
    "{difference_interval[1]:+.2f}), p = {p_value:.2g}"
)


@click.command()
@click.argument("ref")
@click.argument("hyp")
@click.argument("other", required=False)
@click.option(
    "--normalise",
    type=list_options.rule_names,
    default="none",
    help="Applied to both sides first. 'plain' drops case and punctuation.",
)
@click.option(
    "--missing",
    type=click.Choice(["error", "empty", "skip"]),
    default="error",
    help="How to treat an utterance of REF that has no transcript.",
)
@options.as_json
@options.encoding
def command(
    ref: str,
    hyp: str,
    other: str | None,
    normalise: str,
    missing: str,
    as_json: bool,
    encoding: str,
) -> None:
    """Measure the word error rate of HYP, and compare OTHER with it.

    Each line of each file is `utterance words`, in any order.
    """
    from rwlm.tasks.wer import References, word_error_rates

    paths = [hyp] if other is None else [hyp, other]
    figures = word_error_rates(References(ref, normalise, encoding), paths, missing, encoding)
    if as_json:
        click.echo(json.dumps(figures))
    elif other is None:
        click.echo(_RATE.format(**figures))
    else:
        for path, own in (hyp, figures), (other, figures["other"]):
            click.echo(f"{click.format_filename(path)}: {_RATE.format(**own)}")
        click.echo(_CHANGE.format(**figures))
