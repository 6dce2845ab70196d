"""The MODEL argument, and the options that make an ensemble or a mixture of it."""

import functools
from typing import Any

import click

from rwlm.cli import options
from rwlm.cli.options import Command, with_parameters


def _numbers(
    context: click.Context, parameter: click.Parameter, text: str | None
) -> tuple[float, ...] | None:
    try:
        return None if text is None else tuple(map(float, text.split(",")))
    except ValueError:
        raise click.BadParameter(f"{text!r} is not a list of numbers such as 0.6,0.4") from None


_ENSEMBLE = [
    click.argument("model"),
    click.option(
        "--ensemble",
        multiple=True,
        metavar="FILE",
        help="Average MODEL's probabilities with those of this model or ARPA file. Repeatable.",
    ),
    click.option(
        "--ensemble-weights",
        metavar="W,W,...",
        callback=_numbers,
        help="Weights of MODEL and of each --ensemble.  [default: equal]",
    ),
    options.precision,
]
_MIXING = [
    click.option("--arpa", metavar="FILE", help="An n-gram model to mix MODEL with."),
    click.option(
        "--lambda",
        "neural_weight",
        type=click.FloatRange(0, 1),
        metavar="L",
        help="MODEL's share in the mix with --arpa.  [default: 0.5]",
    ),
    click.option(
        "--mix",
        type=click.Choice(["linear", "log-linear"]),
        help="Mix probabilities, or log probabilities and normalise them.  [default: linear]",
    ),
]


def _with_choice(function: Command, mixing: bool) -> Command:
    @functools.wraps(function)
    def with_model(model: str, ensemble: tuple[str, ...], precision: str, **rest: Any) -> None:
        given = {name: rest.pop(name) for name in ("arpa", "neural_weight", "mix") if mixing}
        given = {name: value for name, value in given.items() if value is not None}
        if given and "arpa" not in given:
            raise click.UsageError("--lambda and --mix need --arpa FILE, the model to mix with.")
        paths, weights = (model, *ensemble), rest.pop("ensemble_weights")
        if weights and len(weights) != len(paths):
            raise click.UsageError(
                f"--ensemble-weights needs {len(paths)} number(s): MODEL's, then each --ensemble's."
            )
        from rwlm.tasks.loading import ModelChoice

        function(model=ModelChoice(paths, weights, precision, **given), **rest)

    return with_parameters(with_model, _ENSEMBLE + _MIXING if mixing else _ENSEMBLE)


def model_argument(function: Command) -> Command:
    """Add MODEL, `--ensemble` and `--precision`. `function` receives `model`, a `ModelChoice`."""
    return _with_choice(function, mixing=False)


def mixed_model_argument(function: Command) -> Command:
    """As `model_argument`, with `--arpa`, `--lambda` and `--mix` too."""
    return _with_choice(function, mixing=True)
