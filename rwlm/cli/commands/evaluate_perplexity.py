"""rwlm evaluate-perplexity"""

import json
import logging
from typing import TYPE_CHECKING, Any

import click

from rwlm.cli import options
from rwlm.cli.model_options import mixed_model_argument

if TYPE_CHECKING:
    from rwlm.tasks.loading import ModelChoice

_WORRYING_OOV_RATE = 0.05


@click.command()
@mixed_model_argument
@click.argument("text")
@click.option("--per-sentence", is_flag=True, help="Print: line, log prob, tokens, OOVs, words.")
@click.option("--per-word", is_flag=True, help="Print: line, log prob, word, and 'OOV' if unknown.")
@click.option(
    "--context",
    type=click.Choice(["sentence", "stream"]),
    help="Reset the state at each sentence, or carry it on.  [default: as the model was trained]",
)
@click.option(
    "--cache",
    type=click.IntRange(0, 10**5),
    default=0,
    metavar="WORDS",
    help="Mix in a neural cache of the last so many words, such as 2000.",
)
@click.option(
    "--cache-weight",
    type=click.FloatRange(0, 1, max_open=True),
    default=0.12,
    help="The cache's share of the probability.",
)
@click.option(
    "--cache-sharpness",
    type=click.FloatRange(0, 1000),
    default=12.0,
    help="How strongly the cache prefers words that followed a like state.",
)
@click.option(
    "--dynamic-rate",
    type=click.FloatRange(0, 100),
    default=0.0,
    metavar="RATE",
    help="Learn from the text already scored (dynamic evaluation), at a rate such as 0.1.",
)
@options.shard
@options.as_json
@options.encoding
@options.threads
def command(
    model: "ModelChoice",
    text: str,
    per_sentence: bool,
    per_word: bool,
    context: str | None,
    shard: slice,
    as_json: bool,
    encoding: str,
    **adapting: Any,
) -> None:
    """Measure how well MODEL predicts TEXT.

    Log probabilities are natural. Tokens are words and sentence ends, and perplexity is
    exp(-log_prob / tokens). An unknown word (OOV) is scored as the model's unknown token.
    """
    if per_sentence and per_word:
        raise click.UsageError("Pass --per-sentence or --per-word, not both.")
    from rwlm.files import write_text
    from rwlm.tasks.adaptive import Adaptation
    from rwlm.tasks.perplexity import Totals, score_text

    adaptation = Adaptation(**adapting) if adapting["cache"] or adapting["dynamic_rate"] else None
    totals, log = Totals(), logging.getLogger("rwlm")
    with write_text("-") as out:
        for scored in score_text(model.open(encoding), text, encoding, context, shard, adaptation):
            totals.add(scored)
            if per_sentence or per_word:
                for record in scored.by_word() if per_word else scored.by_sentence():
                    line = json.dumps(record, ensure_ascii=False) if as_json else _row(record)
                    print(line, file=out)
        figures = totals.figures()
        if as_json:
            print(json.dumps(figures), file=out)
        elif per_sentence or per_word:
            log.info(_summary(figures))
        else:
            print(_summary(figures), file=out)
    if totals.oovs > _WORRYING_OOV_RATE * totals.words:
        log.warning(
            f"Warning: {totals.oovs / totals.words:.1%} of the words are unknown to the model. "
            "Perplexities are comparable only between models that know the same words."
        )


def _row(record: dict[str, Any]) -> str:
    shown = record | {"log_prob": f"{record['log_prob']:.6f}"}
    if "oov" in shown:
        shown["oov"] = "OOV" if shown["oov"] else ""
    return "\t".join(map(str, shown.values()))


def _summary(figures: dict[str, Any]) -> str:
    shown = {
        name: f"{value:.2f}" if isinstance(value, float) else str(value)
        for name, value in figures.items()
    }
    shown["oovs"] += f" ({figures['oovs'] / max(figures['words'], 1):.2%} of words)"
    return "\n".join(f"{name.replace('_', ' '):25}{value}" for name, value in shown.items())
