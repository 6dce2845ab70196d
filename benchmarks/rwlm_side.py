"""rwlm on the jobs of `torch_peer`. Scoring is timed from strings, through `model.score`."""

from argparse import Namespace
from pathlib import Path

import rwlm
from benchmarks.harness import WORK, report, treebank
from benchmarks.jobs import CLIP, WARM_UP_SENTENCES, read_job
from rwlm.config import Config
from rwlm.lm.tokeniser import Tokeniser
from rwlm.text import read_sentences
from rwlm.training.corpus import Corpus
from rwlm.training.start import starting_model
from rwlm.training.trainer import Trainer


def layers_of(size: int, count: int = 2, cell: str = "lstm") -> str:
    return f"embed:{size}" + f",{cell}:{size}" * count


def trained_model(layers: str, text: Path) -> Path:
    """rwlm's speed depends a little on the weights, so it scores with trained ones."""
    path = WORK / f"{layers.replace(':', '').replace(',', '-')}-{text.stem}.rwlm"
    if not path.exists():
        settings = {"layers": layers, "tie": False, "epochs": 1, "learning_rate": 0.004}
        rwlm.train(path, train=text, dev=treebank("valid", 300), overwrite=True, **settings)
    return path


def train(job: Namespace) -> None:
    config = Config(
        layers=layers_of(job.size, job.layers, job.cell),
        output=job.output,
        num_classes=100 if job.output == "classes" else None,
        tie=False,
        context="stream",
        optimizer="sgd",
        clip=CLIP,
        dropout=job.dropout,
        batch_size=job.batch,
        sequence_length=job.length,
        precision=job.precision,
    )
    model, recipe = starting_model(config, Corpus(read_sentences(job.vocab_text)), Tokeniser())
    corpus = Corpus(read_sentences(job.text))
    corpus.recode(model.vocabulary)
    trainer = Trainer(model, recipe, corpus)

    def work(steps: int) -> int:
        for step in range(steps):
            trainer.update(step, 1.0)
        return steps * trainer.batches.tokens

    work(3)
    report(lambda: work(trainer.batches.per_epoch))


def score(job: Namespace) -> None:
    path = trained_model(layers_of(job.size, job.layers, job.cell), job.vocab_text)
    model, lines = rwlm.load(path, job.precision), job.text.read_text().splitlines()
    tokens = sum(len(line.split()) + 1 for line in lines)

    def work(lines: list[str]) -> int:
        for batch in ([line] for line in lines) if job.job == "score-singly" else [lines]:
            model.score(batch)
        return tokens

    work(lines[:WARM_UP_SENTENCES])
    report(lambda: work(lines))


if __name__ == "__main__":
    arguments = read_job()
    rwlm.set_threads(arguments.threads)
    (train if arguments.job == "train" else score)(arguments)
