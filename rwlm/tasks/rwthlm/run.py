"""One call of rwthlm: the vocabulary, the network, and then perplexity, lattices or training."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rwlm.errors import FormatError, UsageError
from rwlm.files import is_special, write_text
from rwlm.formats.rwthlm.names import parse_name
from rwlm.formats.rwthlm.network import Contents, Layout, read_network
from rwlm.formats.rwthlm.vocabulary import Words, read_vocabulary, write_vocabulary
from rwlm.lm.calibration import calibrated
from rwlm.tasks.rwthlm.evaluation import evaluate
from rwlm.tasks.rwthlm.learner import Learner, fresh_network
from rwlm.tasks.rwthlm.self_test import check_gradients
from rwlm.tasks.rwthlm.sequences import read_sequences, words_of
from rwlm.tasks.rwthlm.settings import Settings
from rwlm.tasks.rwthlm.training import describe, train

_log = logging.getLogger("rwlm")


def run(settings: Settings, lattices: Sequence[str], lattice_options: dict[str, Any]) -> None:
    """The command line has checked that the options suit one another."""
    with write_text("-", errors="surrogateescape"):  # words are byte strings
        _run(settings, lattices, lattice_options)


def _run(settings: Settings, lattices: Sequence[str], lattice_options: dict[str, Any]) -> None:
    scoring = bool(settings.ppl or lattices)
    if scoring and not Path(settings.network).exists():
        raise FormatError(f"{settings.network}: does not exist", "NETWORK is the last argument.")
    layout, stored = _open(settings, training=bool(settings.train) and not scoring)
    words = layout.words
    if stored and settings.ppl:
        text = read_sequences(settings.ppl, words, settings)
        print(f"Computing perplexity for file '{settings.ppl}' ...\nperplexity:")
        result = evaluate(stored.network, words, text, settings)
        print(f"{result:.{5 if settings.verbose else 20}f}")
    elif stored and lattices:
        from rwlm.tasks.rwthlm.lattices import LatticeOptions, rescore_lattices

        vocabulary = words.vocabulary(settings.map_sb, settings.map_unk if settings.unk else "")
        model = calibrated(stored.network, vocabulary, "stream", settings.precision)
        oovs = settings.num_oovs * settings.unk
        options = LatticeOptions(**lattice_options, unk=settings.unk, num_oovs=oovs)
        rescore_lattices(model, lattices, options)
    elif settings.train and settings.self_test:
        network = stored.network if stored else fresh_network(layout, settings.random_seed)
        learner = Learner(layout, network, {}, replace(settings, precision="float32"))
        check_gradients(learner, read_sequences(settings.train, words, settings))
    elif settings.train and settings.dev:
        text, dev = (read_sequences(p, words, settings) for p in (settings.train, settings.dev))
        train(layout, stored, text, dev, settings)


def _open(settings: Settings, training: bool) -> tuple[Layout, Contents | None]:
    """Also writes the vocabulary files that were asked for, once the network is known to fit."""
    path, fields = Path(settings.network), parse_name(settings.network)
    is_new = bool(settings.vocab) and not Path(settings.vocab or "").exists()
    layouts = [Layout(fields, words, not settings.no_bias) for words in _readings(settings, is_new)]
    layout, stored = layouts[0], None
    if path.exists():
        print(f"Reading neural network from file '{settings.network}' ...")
        layout = next((each for each in layouts if path.stat().st_size in each.sizes()), layout)
        stored = read_network(settings.network, layout, with_velocities=training)
        print(describe(stored.header))
    if (doubt := layout.words.doubt) and training and not stored:
        raise FormatError(
            doubt,
            hint="Give every word a class, or none (`cut -f1`). To keep these classes, write them "
            "out with `rwthlm --vocab FILE --remap NEW NETWORK`, and train with NEW.",
        )
    if doubt:
        _log.warning(f"{doubt} It is read as rwthlm read it.")
    for target in filter(None, [settings.vocab if is_new else None, settings.remap]):
        write_vocabulary(target, layout.words)
    return layout, stored


def _readings(settings: Settings, is_new: bool) -> list[Words]:
    if settings.train and (is_new or not settings.vocab):
        if settings.train == "-" or is_special(settings.train):
            raise UsageError(f"{settings.train}: a pipe cannot be read twice, so pass --vocab FILE")
        if is_new:
            _log.warning(f"{settings.vocab} does not exist: building it from {settings.train}")
        print(f"Building vocabulary from file '{settings.train}' ...")
        return [words_of(settings.train, settings)]
    if not settings.vocab:
        raise UsageError(
            "the vocabulary is missing: pass --vocab FILE, or --train TEXT to build it"
        )
    print(f"Reading vocabulary from file '{settings.vocab}' ...")
    readings = read_vocabulary(settings.vocab, settings.map_sb)
    if settings.unk and settings.map_unk not in readings[0].words:
        raise FormatError(
            f"{settings.vocab}: does not list {settings.map_unk}, which --unk needs",
            hint="Name the unknown token with --map-unk, or leave out --unk.",
        )
    return readings
