"""The options with which every rescoring command weighs its scores."""

import functools
from typing import Any

import click

from rwlm.cli.options import Command, with_parameters
from rwlm.files import protect_inputs

_OPTIONS = [
    click.option(
        "--lm-scale",
        type=float,
        metavar="S",
        help="Scale of the mixed LM score.  [default: 10; 0.3 for lists with a single score]",
    ),
    click.option(
        "--word-penalty",
        type=float,
        metavar="P",
        help="Added for each word, in natural logs.  [default: 0; L where S defaults to 0.3]",
    ),
    click.option(
        "--lambda",
        "neural_weight",
        type=float,
        metavar="L",
        help="MODEL's share in the mix with the old LM.  [default: 0.75; 1 with no old LM]",
    ),
    click.option(
        "--mix",
        type=click.Choice(["log-linear", "linear"]),
        help="Mix log probabilities, or each word's probabilities (needs --arpa).  "
        "[default: log-linear]",
    ),
    click.option(
        "--unknown-penalty",
        type=float,
        metavar="U",
        help="Added to the log probability of each word that MODEL lacks.  [default: -16.118]",
    ),
    click.option("--arpa", metavar="FILE", help="The old LM, which the decoder used."),
    click.option(
        "--weights",
        "weights_file",
        metavar="FILE.toml",
        help="Weights, as `rwlm tune` writes them. The options above win over the file.",
    ),
]


def weight_options(function: Command) -> Command:
    """For a command with -o. `function` receives `arpa`, and `chosen` for `settle_weights`."""

    @functools.wraps(function)
    def with_chosen_weights(weights_file: str | None, **options: Any) -> None:
        from rwlm.tasks.weights import choose_weights

        protect_inputs(options["output"], weights_file, options["arpa"])
        fields = "lm_scale", "word_penalty", "neural_weight", "mix", "unknown_penalty"
        chosen = choose_weights(weights_file, **{field: options.pop(field) for field in fields})
        function(chosen=chosen, **options)

    return with_parameters(with_chosen_weights, _OPTIONS)
