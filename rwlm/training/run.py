"""A training run, from the text to the best model on disk."""

import logging
import signal
import time
from contextlib import ExitStack, closing
from typing import Any

from rwlm.config import Config
from rwlm.errors import UsageError
from rwlm.files import PathLike, scratch_folder
from rwlm.formats.training_log import read_history
from rwlm.kernels.threads import DEFAULT_CAP, set_threads, thread_count
from rwlm.training.job import Job, prepare_job, shared_job
from rwlm.training.loop import Loop
from rwlm.training.outputs import Outputs
from rwlm.training.ranks import Ranks, world
from rwlm.training.report import Report
from rwlm.training.saving import Saver
from rwlm.training.signals import obey
from rwlm.training.trainer import Trainer

log = logging.getLogger("rwlm")


def train(
    model_path: PathLike,
    config: Config,
    config_path: PathLike | None = None,
    began: float | None = None,
) -> dict[str, Any]:
    """Returns the figures of the run; on several ranks, in the first only.

    `began` is when --max-minutes started to count, by `time.monotonic`.
    """
    began, outputs, ranks = began or time.monotonic(), Outputs(model_path), world()
    if config.threads or ranks.count > 1:
        set_threads(config.threads or min(ranks.cores, DEFAULT_CAP))
    if ranks.number:
        log.setLevel(logging.ERROR)
    with ExitStack() as stack:
        try:
            job = _take_job(outputs, config, config_path, ranks, stack)
            stopped_by, figures = _work(job, outputs, config, ranks, began, stack)
        except BaseException:
            ranks.abandon()
            raise
    if stopped_by:
        obey(stopped_by)
    return figures


def _take_job(
    outputs: Outputs, config: Config, config_path: PathLike | None, ranks: Ranks, stack: ExitStack
) -> Job:
    """The first rank claims the outputs, for as long as `stack` lasts, and reads the text."""
    job: Job | None = None
    ids, wanted = outputs.model, ranks.gather((outputs.model.resolve(), config))

    def prepare() -> None:
        nonlocal job, ids
        if wanted.count(wanted[0]) < ranks.count:
            raise UsageError(
                "MPI ranks train one model together, but these were given different arguments",
                hint="Start separate runs without MPI: as a job array, or with srun --mpi=none.",
            )
        stack.enter_context(outputs.claimed(config, config_path))
        job = prepare_job(config, outputs.model.parent)
        if job.recipe.batch_size < ranks.count:
            raise UsageError(
                f"{ranks.count} ranks cannot share a batch of {job.recipe.batch_size} rows",
                hint="Pass a larger --batch-size, such as 64 rows for each rank.",
            )
        if ranks.count > 1:
            ids = stack.enter_context(scratch_folder(outputs.model)) / "ids"

    ranks.on_first(prepare)
    return job if job and ranks.count == 1 else shared_job(job, ranks, ids)


def _work(
    job: Job, outputs: Outputs, config: Config, ranks: Ranks, began: float, stack: ExitStack
) -> tuple[int, dict[str, Any]]:
    """The signal that stopped the work, or 0, and its figures."""
    trainer = Trainer(job.model, job.recipe, job.corpus, ranks)
    saver, batches = Saver(trainer, outputs, job.settings), trainer.batches
    stack.callback(saver.close)
    if (progress := saver.begin(config.resume)) is None:
        log.info(f"{outputs.model}: its training has finished already")
    else:
        report = Report(None if ranks.number else outputs.log, batches.per_epoch, batches.tokens)
        with closing(report):
            figures = {"threads": thread_count(), "ranks": ranks.count, "settings": job.settings}
            report.event("start", progress, _opening(job, ranks, progress.step), **figures)
            loop = Loop(trainer, job.dev, config, saver, report, progress, began)
            if stopped_by := loop.run():
                name = signal.Signals(stopped_by).name
                line = f"Stopped by {name} at update {loop.progress.step:,}; --resume continues."
                report.event("stop", loop.progress, line, signal=name)
                ranks.gather(None)  # a launcher kills all ranks once one has ended
                return stopped_by, {}
            report.event("finish", loop.progress, dev_perplexity=saver.notes["dev_perplexity"])
    if ranks.number:
        return 0, {}
    history = [entry for entry in read_history(outputs.log) if entry.pop("event") == "validation"]
    seconds = history[-1]["seconds"] if history else None
    best = saver.notes["dev_perplexity"]
    return 0, {"dev_perplexity": best, "seconds": seconds, "history": history}


def _opening(job: Job, ranks: Ranks, step: int) -> str:
    workers = f"{thread_count()} thread{'s' * (thread_count() > 1)}"
    return (
        f"Training {job.recipe.layers} ({job.model.network.parameters.size:,} parameters, "
        f"{len(job.model.vocabulary):,} words) on {len(job.corpus):,} tokens, with {workers}"
        + f" in each of {ranks.count} ranks" * (ranks.count > 1)
        + f", resuming after update {step:,}" * (step > 0)
    )
