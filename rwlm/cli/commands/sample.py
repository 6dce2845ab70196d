"""rwlm sample"""

import logging
import secrets
from typing import TYPE_CHECKING, Any

import click

from rwlm.cli import options
from rwlm.cli.model_options import mixed_model_argument

if TYPE_CHECKING:
    from rwlm.tasks.loading import ModelChoice


@click.command()
@mixed_model_argument
@click.option("-n", "--count", type=click.IntRange(min=1), default=10, help="Sentences to draw.")
@click.option("--prompt", default="", metavar="WORDS", help="How each sentence begins.")
@click.option("--seed", type=click.IntRange(min=0), help="[default: a new one, which is printed]")
@click.option(
    "--temperature",
    type=click.FloatRange(min=0),
    default=1.0,
    help="Divides the log probabilities. 0 takes the most probable word.",
)
@click.option("--top-k", type=click.IntRange(min=1), help="Draw from this many likeliest words.")
@click.option(
    "--top-p",
    type=click.FloatRange(0, 1, min_open=True),
    default=1.0,
    help="Draw from the fewest likeliest words that have this much probability.",
)
@click.option(
    "--max-tokens", type=click.IntRange(min=1), default=200, help="Cut a sentence after so many."
)
@click.option("--unk/--no-unk", "allow_unknown", default=True, help="Draw the unknown token too.")
@options.output
@options.encoding
@options.threads
def command(
    model: "ModelChoice",
    count: int,
    prompt: str,
    seed: int | None,
    output: str,
    encoding: str,
    **settings: Any,
) -> None:
    """Print sentences drawn from MODEL, one a line."""
    from rwlm.files import protect_inputs, write_text
    from rwlm.tasks.sampling import Sampling, sample
    from rwlm.text import sentence_words

    protect_inputs(output, *model.paths, model.arpa)
    sampling, lm, log = Sampling(**settings), model.open(encoding), logging.getLogger("rwlm")
    words = sentence_words(prompt)
    if unknown := [word for word in words if not lm.knows(word)]:
        log.warning(f"Warning: the model does not know these words: {' '.join(unknown)}")
    if seed is None:
        seed = secrets.randbelow(10**9)
        log.info(f"Seed {seed}")
    cut = 0
    with write_text(output) as out:
        for sentence, ended in sample(lm, count, words, sampling, seed):
            print(" ".join(sentence), file=out)
            cut += not ended
    if cut:
        log.warning(f"{cut} of {count} sentences were cut at --max-tokens {sampling.max_tokens}.")
