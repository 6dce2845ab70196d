"""Filling the cache of compiled kernels, by a little of the real work."""

import logging
import tempfile
from pathlib import Path

from rwlm.config import make_config
from rwlm.formats.model_file import read_model
from rwlm.lm.scoring import score_sentences
from rwlm.training.ranks import work_alone
from rwlm.training.run import train

_WORDS = 2500  # enough for the softmax to use the number types of a large one


def warm_up(layers: str | None, optimizer: str, precision: str) -> None:
    """Compile what training and scoring need with each kind of output."""
    work_alone()  # so that srun can start it on many nodes at once
    sentences = [[f"w{first + i}" for i in range(10)] for first in range(0, _WORDS, 10)]
    log = logging.getLogger("rwlm")
    level = log.level
    with tempfile.TemporaryDirectory() as folder:
        text = Path(folder, "text")
        text.write_text("\n".join(map(" ".join, sentences)), "utf-8")
        given = {"layers": layers, "optimizer": optimizer, "precision": precision}
        log.setLevel(logging.WARNING)
        try:
            for output in "sampled", "full", "classes":
                model = Path(folder, output)
                train(model, make_config(train=text, dev=text, output=output, epochs=1, **given))
                score_sentences(read_model(model).language_model(precision), sentences)
        finally:
            log.setLevel(level)
