"""Learning curves, from the logs of training runs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rwlm.errors import FormatError, UsageError, import_extra
from rwlm.files import PathLike, protect_inputs, replacing
from rwlm.formats.training_log import SUFFIX, log_path, read_history

_FORMATS = ".png", ".svg", ".pdf"
_PANELS = (  # the axis, its figure, and the entries that have it
    ("training loss (nats a token)", "loss", "train"),
    ("dev perplexity", "dev_perplexity", "validation"),
    ("learning rate", "learning_rate", "train"),
)


def plot(runs: Sequence[str], output: PathLike, across: str = "epoch") -> None:
    """Each of `runs` is a model or its log. `across` is "epoch" or "seconds"."""
    if Path(output).suffix.lower() not in _FORMATS:
        raise UsageError(f"{output}: the name must end in one of {', '.join(_FORMATS)}")
    protect_inputs(output, *runs)
    figure = draw({run.removesuffix(SUFFIX): _history(run) for run in runs}, across)
    with replacing(output) as temporary:
        figure.savefig(temporary, dpi=120)


def _history(run: str) -> list[dict[str, Any]]:
    path = Path(run) if ".jsonl" in Path(run).suffixes else log_path(run)
    if not path.exists():
        raise FormatError(
            f"{path}: does not exist",
            hint="rwlm train writes this log beside the model; copy the two together.",
        )
    if not (history := read_history(path)):
        raise FormatError(f"{path}: has no training figures yet")
    return history


def draw(histories: dict[str, list[dict[str, Any]]], across: str) -> Any:
    matplotlib = import_extra("matplotlib.figure", "plot", "rwlm plot")
    figure = matplotlib.Figure(figsize=(12, 4), layout="constrained")
    for axes, (label, name, event) in zip(figure.subplots(1, 3), _PANELS, strict=True):
        for history in histories.values():
            entries = [entry for entry in history if entry["event"] == event]
            if name == "loss":  # a short run has validations only
                entries = entries or history
            xs, ys = ([entry[key] for entry in entries] for key in (across, name))
            axes.plot(xs, ys, marker="o" if len(xs) < 40 else "", markersize=4)
        axes.set(xlabel=across, ylabel=label, xlim=(0, None))
        axes.grid(alpha=0.3)
    names = [name.encode(errors="replace").decode() for name in histories]
    legend = figure.legend(figure.axes[0].lines, names, loc="outside upper center", ncols=3)
    for text in legend.get_texts():
        text.set_parse_math(False)  # a name with $ is not a formula
    return figure
