"""A training run, from the text to the best model on disk."""

import logging
import math
import time
from dataclasses import asdict
from itertools import chain
from pathlib import Path
from typing import Any

from tqdm import tqdm

from rwlm.config import Config
from rwlm.errors import FormatError, RwlmError
from rwlm.files import PathLike
from rwlm.formats.model_file import write_model
from rwlm.kernels.threads import set_threads, thread_count
from rwlm.text import read_sentences
from rwlm.training.checkpoint import Progress, checkpoint_path, restore_checkpoint, write_checkpoint
from rwlm.training.corpus import Corpus
from rwlm.training.start import starting_model
from rwlm.training.tokenising import choose_tokeniser, in_tokens
from rwlm.training.trainer import Trainer

log = logging.getLogger("rwlm")


def train(model_path: PathLike, config: Config) -> dict[str, Any]:
    """Returns the figures of the run."""
    began, path = time.monotonic(), Path(model_path)
    checkpoint = checkpoint_path(path)
    resuming = config.resume and checkpoint.exists()
    if (path.exists() or checkpoint.exists()) and not (resuming or config.overwrite):
        raise RwlmError(
            f"{path}: exists already",
            hint="Pass --resume to continue its training, or --overwrite to replace it.",
        )
    if config.threads:
        set_threads(config.threads)
    corpus, dev = _read(config.train, config, path.parent), _read([config.dev], config, path.parent)
    tokeniser = choose_tokeniser(config, corpus)
    corpus, dev = (in_tokens(text, tokeniser, path.parent) for text in (corpus, dev))
    model, recipe = starting_model(config, corpus, tokeniser)
    dev.recode(model.vocabulary)
    trainer = Trainer(model, recipe, corpus)
    identity = asdict(recipe) | {"train": corpus.checksum, "dev": dev.checksum}
    progress = restore_checkpoint(checkpoint, trainer, identity) if resuming else Progress()
    began -= progress.seconds
    log.info(
        f"Training {recipe.layers} ({model.network.parameters.size:,} parameters, "
        f"{len(model.vocabulary):,} words) on {len(corpus):,} tokens, with {thread_count()} threads"
    )

    per_epoch, tokens = trainer.batches.per_epoch, trainer.batches.tokens
    steps = per_epoch * (recipe.epochs or 0) or math.inf
    limit = 60 * (recipe.max_minutes or math.inf)
    layout = "{percentage:3.0f}%|{bar}| {remaining} left{postfix}"
    with tqdm(total=1.0, bar_format=layout, disable=None, leave=False) as bar:
        losses, since = [], time.monotonic()
        done = max(progress.step / steps, progress.seconds / limit)
        while done < 1:
            losses.append(trainer.update(progress.step, recipe.rate(progress.step, done)))
            if math.isnan(losses[-1]):
                raise RwlmError("training diverged", hint="Try a lower --learning-rate.")
            progress.step += 1
            progress.seconds = time.monotonic() - began
            done = min(1.0, max(progress.step / steps, progress.seconds / limit))
            speed = len(losses) * tokens / (time.monotonic() - since)
            bar.set_postfix_str(f"loss {losses[-1]:.2f}, {speed:,.0f} tokens/s", refresh=False)
            bar.update(done - bar.n)
            if progress.step % per_epoch and done < 1:
                continue
            entry = {
                "epoch": progress.step / per_epoch,
                "seconds": progress.seconds,
                "loss": sum(losses) / len(losses),
                "dev_perplexity": trainer.validate(dev),
                "tokens_per_second": speed,
            }
            progress.history.append(entry)
            bar.clear()
            log.info(
                "epoch {epoch:.3g}: loss {loss:.3f}, dev perplexity {dev_perplexity:.2f}, "
                "{tokens_per_second:,.0f} tokens/s, {seconds:.0f} s".format(**entry)
            )
            if progress.best is None or entry["dev_perplexity"] < progress.best:
                progress.best = entry["dev_perplexity"]
                model.notes = {"recipe": asdict(recipe), "dev_perplexity": progress.best}
                write_model(path, model)
            write_checkpoint(checkpoint, trainer, progress, identity)
            losses, since = [], time.monotonic()
    return {
        "dev_perplexity": progress.best,
        "seconds": progress.seconds,
        "history": progress.history,
    }


def _read(texts: Any, config: Config, folder: Path) -> Corpus:
    corpus = Corpus(
        chain.from_iterable(read_sentences(text, config.encoding) for text in texts), folder
    )
    if not len(corpus):
        raise FormatError(f"{texts[0]}: has no sentences")
    return corpus
