"""rwlm rwthlm, which is also installed as rwthlm"""

import logging
import math
from pathlib import Path
from typing import Any

import click

from rwlm.cli import options, run
from rwlm.cli.rwthlm_syntax import RwthlmCommand, read_config
from rwlm.errors import UsageError


def _option(name: str, kind: Any, default: Any, text: str) -> click.Option:
    """`kind` is a click type, a list of choices, `bool`, or for a string its name in the help."""
    names = [f"--{name}", "neural_weight"] if name == "lambda" else [f"--{name}"]
    if kind is bool:
        return click.Option(names, is_flag=True, help=text)
    if isinstance(kind, str):
        return click.Option(names, metavar=kind, default=default, help=text, show_default=True)
    kind = click.Choice(kind) if isinstance(kind, list) else kind
    return click.Option(names, type=kind, default=default, help=text, show_default=True)


def _whole(least: int) -> click.IntRange:
    return click.IntRange(least, 2**32 - 1)


_REAL = click.FloatRange(min=0)
_GENERAL = [
    _option("verbose", bool, False, "Print each token's probability, and each batch's progress."),
    _option("vocab", "FILE", None, "Read it, or if it is absent build it from --train."),
    _option("remap", "FILE", None, "Write the vocabulary in the network's order."),
    _option("unk", bool, False, "Score words outside the vocabulary as the unknown token."),
    _option("map-unk", "WORD", "<unk>", "The unknown token, with --unk."),
    _option("map-sb", "WORD", "<sb>", "The sentence-boundary token."),
    _option("num-oovs", _whole(0), 0, "With --unk, the token stands for this many more words."),
    _option("train", "TEXT", None, "Train on this text."),
    _option("dev", "TEXT", None, "Held-out text, which training needs."),
    _option("ppl", "TEXT", None, "Print this text's perplexity."),
    _option("word-wrapping", ["fixed", "concatenated", "verbatim"], "fixed", "How text is cut."),
    _option("sequence-length", _whole(2), 100, "Tokens in a sequence, its context included."),
    _option("batch-size", _whole(1), 1, "Sequences in a batch."),
    _option("no-bias", bool, False, "The network has no biases."),
    _option("feedforward", bool, False, "No recurrence, and an update at each time step."),
    _option("learning-rate", _REAL, None, "For a new network. By default it is searched for."),
    _option("momentum", _REAL, None, "Repeat it when training is resumed.  [default: 0]"),
    _option("max-epoch", _whole(0), 0, "Stop at this epoch; 0 stops when the gains do."),
    _option("no-shuffling", bool, False, "Train on the sequences in order."),
    _option("random-seed", _whole(0), 1, "For the initial weights and the shuffling."),
    _option("debug-no-sb", bool, False, "Add no boundary token to lines."),
    _option("self-test", bool, False, "With --train, check the gradients instead of training."),
    _option("precision", ["fast", "float32"], "float32", "'fast' multiplies integers."),
]
_FOR_LATTICES = [
    _option("lambda", click.FloatRange(0, 1), None, "The network's weight. Lattices need it."),
    _option("pruning-threshold", _REAL, None, "The beam, or 0 for none. Lattices need it."),
    _option("pruning-limit", _whole(0), 0, "Hypotheses kept at a node; 0 keeps all."),
    _option("dp-order", _whole(0), 3, "Recent words that tell hypotheses apart."),
    _option("lm-scale", _REAL, 1.0, "The factor on language-model costs."),
    _option("look-ahead-semiring", ["none", "tropical", "log"], "none", "For pruning."),
    _option("look-ahead-lm-scale", _REAL, None, "By default, --lm-scale."),
    _option("dependent", bool, False, "Carry the state on from one lattice to the next."),
    _option("output", ["ctm", "lattice", "expanded-lattice"], "lattice", "Written beside each."),
    _option("clear-initial-links", bool, False, "Zero the scores of the links from the start."),
    _option("set-sb-last", bool, False, "Take the last links for the boundary token."),
    _option("set-sb-next-to-last", bool, False, "Likewise the links before those."),
]


@click.command(cls=RwthlmCommand, params=[*_GENERAL, *_FOR_LATTICES])
@click.argument("files", metavar="[LATTICE]... NETWORK", nargs=-1)
@click.option(
    "--config",
    metavar="FILE",
    is_eager=True,
    expose_value=False,
    callback=read_config,
    help="More options, as `name = value` lines.",
)
@options.threads
@click.pass_context
def command(context: click.Context, files: tuple[str, ...], **given: Any) -> None:
    """Stand in for rwthlm: train, measure perplexity or rescore lattices.

    NETWORK's name gives its layers, as in lm-i300-m300.
    """
    if not files:
        click.echo(context.get_help())
        return
    *lattices, network = files
    _check(given, lattices, network)
    for_lattices = {str(option.name): given.pop(str(option.name)) for option in _FOR_LATTICES}

    from rwlm.tasks.rwthlm.run import run as run_rwthlm
    from rwlm.tasks.rwthlm.settings import Settings

    run_rwthlm(Settings(network, **given), lattices, for_lattices)


def _check(given: dict[str, Any], lattices: list[str], network: str) -> None:
    for name, value in given.items():
        if isinstance(value, float) and not math.isfinite(value):
            name = name.replace("neural_weight", "lambda").replace("_", "-")
            raise UsageError(f"--{name} must be finite, not {value}")
    if lattices:
        if given["ppl"]:
            raise UsageError(f"--ppl cannot be combined with lattices, such as {lattices[0]}")
        if given["batch_size"] != 1:
            raise UsageError("--batch-size must be 1 for lattices")
        if given["neural_weight"] is None or given["pruning_threshold"] is None:
            raise UsageError("lattices need both --lambda and --pruning-threshold")
    elif given["neural_weight"] is not None:
        raise UsageError("--lambda is for lattices, and none is given before NETWORK")
    elif given["train"] and not (given["dev"] or given["ppl"] or given["self_test"]):
        raise UsageError("training needs --dev TEXT")
    elif given["self_test"] and not given["train"]:
        raise UsageError("--self-test needs --train TEXT")
    inputs = [network, *lattices, *(given[name] for name in ("train", "dev", "ppl"))]
    resolved = {Path(path).resolve() for path in inputs if path}
    if given["remap"] and Path(given["remap"]).resolve() in resolved:
        raise UsageError(f"--remap would overwrite {given['remap']}, which is also an input")
    if not given["unk"] and (given["num_oovs"] or given["map_unk"] != "<unk>"):
        logging.getLogger("rwlm").warning("--num-oovs and --map-unk have no effect without --unk")


def main() -> None:
    run(command, "rwthlm")
