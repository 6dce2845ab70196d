"""rwthlm's three outputs for a lattice, and the lines that it prints."""

import math
import os
import re
from collections.abc import Iterator

import numpy as np

from rwlm.arrays import Indices
from rwlm.formats.lattice.slf import log_base
from rwlm.formats.lattice.slf_table import quote
from rwlm.kernels.lattice import SILENT
from rwlm.tasks.lattice.results import link_scores
from rwlm.tasks.lattice.search import Tree
from rwlm.tasks.rwthlm.lattice_input import Input
from rwlm.text import as_one_word
from rwlm.vocabulary import Vocabulary

_LANGUAGE = re.compile(r"(?<![^ \t])(l|language)=[^ \t]+")
_ACOUSTIC = re.compile(r"(?<![^ \t])(a|acoustic)=[^ \t]+")


class Report:
    def __init__(self, given: Input, tree: Tree, vocabulary: Vocabulary) -> None:
        self.given, self.lattice = given, given.lattice
        self.tree, self.vocabulary = tree, vocabulary
        self.path = str(given.source.path)
        self.best = tree.best_path(self.lattice.positions[self.lattice.end])
        assert self.lattice.times is not None
        self.seconds = self.lattice.times / 100

    def _label(self, link: int) -> str:
        return self.lattice.labels[self.lattice.words[link]]

    def _word(self, link: int) -> str:
        is_boundary = self.given.words[link] == self.vocabulary.end_id
        return self.vocabulary.end if is_boundary else self._label(link)

    def printed(self) -> Iterator[str]:
        tree, ids = self.tree, self.given.table.links.texts("J")
        created, kept = len(tree.heirs), np.count_nonzero(tree.survived)
        yield f"{self.path}: {created} hypotheses, {created - kept} pruned"
        yield f"single best: {0.0 - tree.scores[self.best[-1]]:.5f}"
        for link, score in zip(tree.links[self.best], tree.language[self.best], strict=True):
            if link < len(ids) or self.given.words[link] != SILENT:
                yield f"{self._word(link)}\t{ids[link] if link < len(ids) else -1}\t{score:.5f}"

    def ctm(self) -> Iterator[str]:
        lattice, words = self.lattice, self.given.words
        links = [link for link in self.tree.links[self.best] if words[link] != SILENT]
        if links and words[links[-1]] == self.vocabulary.end_id:
            links.pop()
        for link in links:
            start, end = self.seconds[lattice.sources[link]], self.seconds[lattice.targets[link]]
            name, word = as_one_word(self.path), as_one_word(self._word(link))
            yield f"{name} 1 {start:.3f} {end - start:.3f} {word}"

    def rescored_lattice(self) -> Iterator[str]:
        table = self.given.table
        lines = [line.strip(" \t") for line in self.given.source.text[:-1].split("\n")]
        scores, base = link_scores(self.lattice, self.tree), log_base(table)
        for link, number in enumerate(table.fields.line_numbers[table.links.lines].tolist()):
            value = f"{scores[link] / base:.6f}" if base else f"{math.exp(scores[link]):g}"
            line, found = _LANGUAGE.subn(rf"\1={value}", lines[number - 1])
            if self.given.cleared[link]:
                line = _ACOUSTIC.sub(r"\1=0.0" if base else r"\1=1.0", line)
            lines[number - 1] = line if found else f"{line} l={value}"
        return iter(lines)

    def expanded_lattice(self, lm_scale: float) -> Iterator[str]:
        lattice, tree = self.lattice, self.tree
        parents = tree.parents[1:]
        # rwthlm visits nodes in order, each one's hypotheses costliest first, then their links.
        created = np.lexsort((tree.links[1:], parents, tree.scores[parents], tree.nodes[parents]))
        created = np.append(0, created + 1)
        survivors = created[tree.survived[created]]
        numbers = np.empty(len(created), np.int64)
        numbers[survivors] = np.arange(len(survivors))
        nodes = lattice.order[tree.nodes[survivors]]
        ends = np.flatnonzero(nodes == lattice.end)

        yield "VERSION=1.0"
        yield f"UTTERANCE={quote(os.path.splitext(self.path.removesuffix('.gz'))[0])}"
        yield f"lmscale={lm_scale:g}"
        yield f"NODES={len(nodes) + 1}"
        yield f"LINKS={len(parents) + len(ends)}"
        for number, seconds in enumerate(self.seconds[np.append(nodes, lattice.end)].tolist()):
            yield f"I={number} t={seconds:.2f}"
        variants = [*self.given.table.links.texts("v", "1"), "-1"]
        labels = [
            f'W="{self._word(link) if self._label(link) in self.vocabulary else self._label(link)}"'
            f" v={variants[origin]} a={lattice.acoustic[link]:g}"
            for link, origin in enumerate(lattice.origins.tolist())
        ]
        columns = numbers[tree.parents], numbers[_stand_ins(tree)], tree.links, tree.language
        rows = zip(*(column[created[1:]].tolist() for column in columns), strict=True)
        for number, (source, target, link, score) in enumerate(rows):
            yield f"J={number} S={source} E={target} {labels[link]} l={score or -0.0:g}"
        for number, end in enumerate(ends, len(parents)):
            yield f'J={number} S={end} E={len(nodes)} W="!NULL" v=-1 a=-0 l=-0'


def _stand_ins(tree: Tree) -> Indices:
    """For each hypothesis, the costliest survivor at its node that is no costlier than itself."""
    ranked = np.lexsort((~tree.survived, -tree.scores, tree.nodes))
    stand_ins = np.empty_like(ranked)
    latest = np.maximum.accumulate(np.arange(len(ranked)) * tree.survived[ranked])
    stand_ins[ranked] = ranked[latest]
    return stand_ins
