"""rwthlm's schedule: keep an epoch that improves; undo one that does not, and halve the rate."""

import logging
import math
import os
import shutil
import time
from pathlib import Path

import numpy as np
from tqdm import tqdm

from rwlm.errors import RwlmError
from rwlm.files import replacing
from rwlm.formats.rwthlm.network import (
    Contents,
    Header,
    Layout,
    read_network,
    rewrite_header,
    write_network,
)
from rwlm.lm.scoring import perplexity
from rwlm.tasks.rwthlm.evaluation import evaluate
from rwlm.tasks.rwthlm.learner import Learner, fresh_network
from rwlm.tasks.rwthlm.rate_search import search_rate
from rwlm.tasks.rwthlm.sequences import Sequences
from rwlm.tasks.rwthlm.settings import Settings

# Without --max-epoch, training ends once this many epochs in a row have each gained under 0.1%.
_PATIENCE, _LEAST_GAIN = 6, 0.001
_log = logging.getLogger("rwlm")


def train(
    layout: Layout, stored: Contents | None, text: Sequences, dev: Sequences, settings: Settings
) -> None:
    """`stored` is what the network file holds, if it exists."""
    path = Path(settings.network)
    if not os.access(folder := path.resolve().parent, os.W_OK | os.X_OK) or not folder.is_dir():
        raise RwlmError(
            f"{path}: cannot be written", "Check that its folder exists and is writable."
        )

    def learner_from(contents: Contents | None) -> Learner:
        if contents is None:
            return Learner(layout, fresh_network(layout, settings.random_seed), {}, settings)
        return Learner(layout, contents.network, contents.velocities, settings)

    learner, stalled = learner_from(stored), 0
    # A first epoch is no base to build on if it ends a thousand times worse than guessing.
    exploded = 1000 * len(layout.words.words) * (settings.num_oovs + 1)
    if stored:
        header = stored.header
        _warn_of_resuming(stored, settings)
    elif settings.learning_rate is None:
        header = Header(0, search_rate(learner, text), math.inf)
    else:
        header = Header(0, settings.learning_rate, math.inf)
    while header.epochs < settings.max_epoch if settings.max_epoch else stalled < _PATIENCE:
        print(f"epoch {header.epochs + 1}, learning rate {header.learning_rate:g}", flush=True)
        result = math.inf
        if run_epoch(learner, text, header):
            with np.errstate(all="ignore"):
                result = evaluate(learner.network, layout.words, dev, settings)
        print(f"development perplexity = {result:.15f}", flush=True)
        stalled = 0 if result < header.best_perplexity * (1 - _LEAST_GAIN) else stalled + 1
        header = header._replace(epochs=header.epochs + 1)
        if path.exists():
            with replacing(f"{path}.bk") as backup:
                shutil.copyfile(path, backup)
        if result < (header.best_perplexity if path.exists() else exploded):
            header = header._replace(best_perplexity=result)
            write_network(path, layout, header, learner.network, learner.velocities)
            continue
        header = header._replace(learning_rate=header.learning_rate / 2)
        if path.exists():
            rewrite_header(path, header)
        learner = learner_from(read_network(path, layout, True) if path.exists() else None)
    if not path.exists():
        raise RwlmError(
            f"training diverged in every epoch, so {path} was not written",
            hint=f"Try a --learning-rate well below {header.learning_rate:g}, or leave it out.",
        )
    if not settings.max_epoch:
        _log.info(f"Stopped: the last {_PATIENCE} epochs each gained under {_LEAST_GAIN:.1%}.")
    print(describe(header))


def describe(header: Header) -> str:
    epochs, best = header.epochs, header.best_perplexity
    return f"Best development perplexity after {epochs} epochs: {best:.15f}"


def run_epoch(learner: Learner, text: Sequences, header: Header) -> bool:
    """False if it diverged, which ends it at once."""
    loss, tokens, verbose = 0.0, 0, learner.settings.verbose
    began = before = time.monotonic()
    total, hidden = int(text.lengths.sum()), verbose or None
    with tqdm(total=total, unit=" tokens", unit_scale=True, disable=hidden, leave=False) as bar:
        for batch in learner.batches(text, header.epochs):
            loss += learner.learn(batch, header.learning_rate)
            tokens += (count := int(batch.lengths.sum()))
            bar.update(count)
            if not math.isfinite(loss):
                break
            if verbose:
                print(f"training perplexity = {perplexity(-loss, tokens):.5f}")
                print(f"time = {time.monotonic() - before:.3f} seconds", flush=True)
                before = time.monotonic()
    if not (math.isfinite(loss) and np.isfinite(learner.network.parameters.values).all()):
        _log.warning("The epoch diverged. The gradient is a sum: large batches need low rates.")
        return False
    speed = tokens / (time.monotonic() - began)
    _log.info(f"training perplexity {perplexity(-loss, tokens):.6g}, {speed:,.0f} tokens/s")
    return True


def _warn_of_resuming(stored: Contents, settings: Settings) -> None:
    given, rate = settings.learning_rate, stored.header.learning_rate
    if given is not None and not math.isclose(given, rate, rel_tol=1e-6):
        _log.warning(
            f"--learning-rate {given:g} is ignored: {settings.network} continues at {rate:g}"
        )
    if stored.velocities and settings.momentum is None:
        _log.warning(
            f"{settings.network} was trained with momentum, whose value it does not record. "
            "Without --momentum it continues with none."
        )
