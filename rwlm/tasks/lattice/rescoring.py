"""Rescoring a stream of lattices, a batch at a time."""

import logging
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rwlm.arrays import Ids
from rwlm.errors import FormatError, RwlmError, UsageError
from rwlm.formats.lattice.files import LatticeFormat
from rwlm.formats.lattice.graph import NON_WORDS, Lattice
from rwlm.formats.lattice.sources import LatticeText
from rwlm.kernels.lattice import SILENT
from rwlm.lm.base import LanguageModel
from rwlm.lm.continued import Continued
from rwlm.lm.ngram import NgramModel
from rwlm.tasks.lattice.graph import Graph, Links, batches, node_waves, split_by_ngrams, time_groups
from rwlm.tasks.lattice.rescored import Rescored
from rwlm.tasks.lattice.search import Pruning, search
from rwlm.tasks.weights import Chosen, Weights, settle_weights, unknown_words
from rwlm.vocabulary import NO_WORD

BEAM = 5.0
WIDE_BEAM = 10.0  # where no old LM informs the look-ahead
_WIDER = 1.6  # for pruning by the old scores alone, before the model has had its say
BATCH_LINKS = 400_000
# The look-ahead expects the model to agree with the old LM only in part. Trusting that fully would
# prune the very paths that rescoring is there to find.
_TRUST_IN_OLD_LM, _TYPICAL_LOG_PROB, _LOWEST_LOG_PROB = 0.6, -4.0, -20.0
_log = logging.getLogger("rwlm")


@dataclass(frozen=True)
class SearchOptions:
    beam: float | None = None  # times the LM scale, if that is above 1; 0 for no beam
    node_limit: int = 20  # 0 for no limit
    recombine: int = 20  # 0 to recombine only equal word sequences
    look_ahead: str = "best"  # or "sum" or "none"
    every_link: bool = False  # score each link at least once
    fillers: tuple[str, ...] = ()
    context: str = "sentence"


class _Job(NamedTuple):
    lattice: Lattice
    graph: Graph
    settings: tuple[Weights, Pruning]


class Rescorer:
    """`chosen` holds fields of `Weights`; the rest come from each lattice's header, or defaults."""

    def __init__(
        self,
        model: LanguageModel,
        format: LatticeFormat,
        chosen: Chosen,
        old_lm: NgramModel | None = None,
        options: SearchOptions | None = None,
    ) -> None:
        self.model, self.format, self.chosen, self.old_lm = model, format, chosen, old_lm
        self.options = options or SearchOptions()
        self.non_words = NON_WORDS | set(self.options.fillers)
        self._said: set[str] = set()
        if format.is_kaldi and old_lm is None:
            if chosen.get("mix") == "linear":
                raise UsageError(
                    "a linear mix needs the old LM's probability of each word, "
                    "which Kaldi's graph costs do not give",
                    hint="Name the old LM with --arpa, or use --mix log-linear.",
                )
            self._say("Whole graph costs count as the old LM's. --arpa keeps their other parts.")

    def _say(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            _log.info(message)

    def rescore(self, texts: Iterable[LatticeText | FormatError]) -> Iterator[Rescored | RwlmError]:
        """A result or an error for each lattice, in order."""
        most_links = BATCH_LINKS if self.options.context == "sentence" else 0
        if self.options.beam == 0:  # then each link is crossed many times more
            most_links //= 20
        for batch in batches(map(self._read, texts), lambda job: len(job.graph.words), most_links):
            graphs = defaultdict(list)  # headers may give the lattices different weights
            for job in batch:
                if isinstance(job, _Job):
                    graphs[job.settings].append(job.graph)
            model = self.model
            trees = {
                settings: search(model, model.start(), alike, *settings)
                for settings, alike in graphs.items()
            }
            for job in batch:
                if isinstance(job, FormatError):
                    yield job
                elif isinstance(tree := next(trees[job.settings]), RwlmError):
                    yield job.lattice.error(str(tree), hint="Lower --beam or --node-limit.")
                else:
                    yield (rescored := Rescored(job.lattice, tree, self.non_words))
                    if self.options.context != "sentence":
                        self.model = Continued(model, rescored.best.words)

    def _read(self, text: LatticeText | FormatError) -> _Job | FormatError:
        try:
            return text if isinstance(text, FormatError) else self._job(self.format.parse(text))
        except FormatError as error:
            return error.with_traceback(None)

    def _pruning(self, weights: Weights, has_old_lm: bool) -> Pruning:
        options, looks_ahead = self.options, self.options.look_ahead != "none"
        beam = options.beam
        if beam is None:
            beam = BEAM if has_old_lm and looks_ahead else WIDE_BEAM
        beam = beam * max(weights.lm_scale, 1) or math.inf
        spare_best = options.every_link or not looks_ahead
        return Pruning(
            beam=beam,
            limit=options.node_limit,
            order=options.recombine or np.iinfo(np.int32).max,
            against_waiting=looks_ahead,
            spare_best=spare_best,
            link_beam=math.inf if spare_best else beam * (_WIDER if has_old_lm else 1),
        )

    def _weights(self, lattice: Lattice, has_old_lm: bool) -> Weights:
        try:
            weights = settle_weights({**lattice.weights, **self.chosen}, has_old_lm=has_old_lm)
        except UsageError as error:
            raise lattice.error(f"in its header, {error}") from error
        if not has_old_lm and weights.neural_weight < 1:
            raise lattice.error(
                f"has no LM scores for --lambda {weights.neural_weight:g} to mix with",
                hint="Name the decoder's LM with --arpa, or give --lambda 1.",
            )
        self._say(f"Rescoring with {weights}")
        return weights

    def _job(self, lattice: Lattice) -> _Job:
        has_old_lm = lattice.has_language or self.old_lm is not None
        weights = self._weights(lattice, has_old_lm)
        pruning = self._pruning(weights, has_old_lm)
        lattice, closing = lattice.with_sentence_end(
            ~lattice.labelled(self.non_words),
            scored=lattice.has_language and self.old_lm is None and not self.format.is_kaldi,
        )
        lattice.weights.update(lm_scale=weights.lm_scale, word_penalty=weights.word_penalty)
        is_word = ~lattice.labelled(self.non_words)

        def ids_in(model: LanguageModel) -> Ids:
            ids = np.where(is_word, model.encode(lattice.labels)[lattice.words], np.int32(SILENT))
            ids[closing] = model.vocabulary.end_id
            return ids

        fixed = lattice.acoustic + weights.word_penalty * is_word
        if self.old_lm is None:
            links = Links.of(lattice)
            old = lattice.language[links.in_lattice]
            # The score of a link without a word, such as a back-off, belongs to the old LM too.
            silent = ~(is_word | closing)[links.in_lattice]
            kept = np.where(silent, (1 - weights.neural_weight) * old, 0)
        else:
            old_words = ids_in(self.old_lm)
            if lattice.has_language and (lacking := old_words == NO_WORD).any():
                # Taking out a score of log 0 would make the word unbeatable.
                raise lattice.error(
                    f"--arpa cannot score {lattice.labels[lattice.words[lacking.argmax()]]!r}",
                    hint="Give the LM that the decoder used, or name that label with --filler.",
                )
            links, old = split_by_ngrams(
                lattice,
                self.old_lm,
                old_words,
                scores=fixed + weights.lm_scale * lattice.language,
                scale=0 if lattice.has_language else weights.lm_scale,
                # The first pass is to be exact, and merging contexts is not.
                beam=_WIDER * pruning.beam if weights.neural_weight else math.inf,
            )
            kept = (lattice.language[links.in_lattice] - old) * lattice.has_language
        origin = links.in_lattice
        words, fixed = ids_in(self.model)[origin], fixed[origin]
        is_unknown = unknown_words(self.model, lattice.labels)[lattice.words] & is_word
        unknown = np.where(is_unknown[origin], weights.unknown_penalty, 0.0)

        groups, detours = None, np.zeros(len(origin))
        if self.options.look_ahead == "none":
            groups, ahead = time_groups(lattice), np.zeros(len(links.nodes))
        else:
            trust = _TRUST_IN_OLD_LM * has_old_lm
            guess = trust * np.maximum(old, _LOWEST_LOG_PROB) + (1 - trust) * _TYPICAL_LOG_PROB
            language = kept + weights.mixed(guess + unknown, old) * (words != SILENT)
            softness = weights.lm_scale if self.options.look_ahead == "sum" else 0
            expected = fixed + weights.lm_scale * language
            ahead = links.look_ahead(expected, softness)
            detours = links.detours(expected + ahead[links.targets])
        graph = Graph(
            targets=links.targets,
            in_lattice=origin,
            words=words,
            fixed=fixed,
            kept=kept,
            old=old,
            unknown=unknown,
            detours=detours,
            exempt=np.zeros(len(origin), np.bool_),
            link_counts=np.bincount(links.sources, minlength=len(links.nodes)),
            nodes=links.nodes,
            ahead=ahead,
            waves=node_waves(lattice, groups)[links.nodes],
            rivals=np.zeros_like(links.nodes) if groups is None else groups[links.nodes],
        )
        return _Job(lattice, graph, (weights, pruning))
