"""What can be asked of a lattice once it has been searched."""

from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from rwlm.arrays import Doubles, Indices
from rwlm.formats.lattice.graph import Lattice
from rwlm.tasks.lattice import results
from rwlm.tasks.lattice.search import Tree


class Path(NamedTuple):
    words: list[str]
    acoustic: float
    language: float
    total: float


@dataclass(frozen=True)
class Rescored:
    lattice: Lattice  # as it was searched; `weights` holds the scale and penalty in use
    tree: Tree
    non_words: frozenset[str]

    @cached_property
    def _best(self) -> Indices:
        return self.tree.best_path(self.lattice.positions[self.lattice.end])

    @property
    def best(self) -> Path:
        links = self.tree.links[self._best]
        return self._path(self.lattice, links, self.tree.language[self._best])

    def timed_words(self) -> list[tuple[float, float, str]]:
        """The start, end and spelling of each word of the best path."""
        path = self.lattice.with_links(self.tree.links[self._best])
        if path.times is None:
            raise path.error("has no times", "A CTM needs t= on each node, or Kaldi's alignments.")
        return [
            (path.times[source], path.times[target], path.labels[word])
            for source, target, word in zip(path.sources, path.targets, path.words, strict=True)
            if path.labels[word] not in self.non_words
        ]

    def nbest(self, count: int) -> list[Path]:
        lattice = self.expanded_lattice()
        scores = self._fixed(lattice) + lattice.weights["lm_scale"] * lattice.language
        paths = results.distinct_paths(lattice, scores, ~lattice.labelled(self.non_words))
        return [self._path(lattice, p, lattice.language[p]) for p in islice(paths, count)]

    def rescored_lattice(self) -> Lattice:
        """Needs a search with `every_link`."""
        lattice, scale = self.lattice, self.lattice.weights["lm_scale"]
        return results.rescored_lattice(lattice, self.tree, self._best, self._fixed(lattice), scale)

    def expanded_lattice(self) -> Lattice:
        return results.expanded_lattice(self.lattice, self.tree)

    def _fixed(self, lattice: Lattice) -> Doubles:
        penalty = lattice.weights["word_penalty"]
        return lattice.acoustic + penalty * ~lattice.labelled(self.non_words)

    def _path(self, lattice: Lattice, links: Indices, language: Doubles) -> Path:
        labels = (lattice.labels[word] for word in lattice.words[links].tolist())
        words = [label for label in labels if label not in self.non_words]
        acoustic, lm = float(lattice.acoustic[links].sum()), float(language.sum())
        scale, penalty = lattice.weights["lm_scale"], lattice.weights["word_penalty"]
        return Path(words, acoustic, lm, acoustic + scale * lm + penalty * len(words))
