"""rwthlm's lattice rescoring, on rwlm's own search."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from rwlm.errors import FormatError, RwlmError, UsageError
from rwlm.files import PathLike, write_text
from rwlm.kernels.lattice import SILENT
from rwlm.lm.base import LanguageModel
from rwlm.lm.scoring import score_tokens
from rwlm.tasks.lattice.graph import Graph, Links, batches, node_waves, time_groups
from rwlm.tasks.lattice.output import Failures
from rwlm.tasks.lattice.search import Pruning, search
from rwlm.tasks.rwthlm.lattice_input import Input, LatticeOptions, read_input
from rwlm.tasks.rwthlm.lattice_output import Report
from rwlm.tasks.weights import Weights
from rwlm.vocabulary import NO_WORD

__all__ = ["LatticeOptions", "rescore_lattices"]

# The beam only compares equal times, so far more survives than in rwlm's own search.
_BATCH_LINKS = 50_000


def rescore_lattices(
    model: LanguageModel, paths: Iterable[PathLike], options: LatticeOptions
) -> None:
    """Print each lattice's best path, and write the chosen output next to it.

    `model` must carry its state across the boundary token, and not apply --num-oovs itself.
    """
    vocabulary = model.vocabulary
    if options.unk and vocabulary.unknown_id == NO_WORD:
        raise UsageError(f"--unk needs {vocabulary.unknown} in the vocabulary")
    weights = Weights(options.lm_scale, 0.0, options.neural_weight, "linear")
    pruning = Pruning(
        beam=options.pruning_threshold or math.inf,
        limit=options.pruning_limit,
        order=options.dp_order,
        against_waiting=False,
        spare_best=True,
    )

    def inputs() -> Iterator[Input | FormatError]:
        for path in paths:
            try:
                yield read_input(str(path), vocabulary, options)
            except FormatError as error:
                yield error

    failures, start = Failures(), model.start().copy()
    most_links = 0 if options.dependent else _BATCH_LINKS
    for batch in batches(inputs(), lambda given: len(given.words), most_links):
        graphs = [_graph(given, model, options) for given in batch if isinstance(given, Input)]
        trees = search(model, start, graphs, weights, pruning)
        for given in batch:
            with failures.attempt():
                if isinstance(given, RwlmError):
                    raise given
                if isinstance(tree := next(trees), RwlmError):
                    hint = "Lower --pruning-threshold or --dp-order, or set --pruning-limit."
                    raise given.lattice.error(str(tree), hint)
                report = Report(given, tree, vocabulary)
                print(*report.printed(), sep="\n", flush=True)
                _write(report, options)
                if options.dependent:
                    words = given.words[tree.links[report.best]]
                    words = words[words != SILENT]
                    if not len(words) or words[-1] != vocabulary.end_id:
                        words = np.append(words, np.int32(vocabulary.end_id))
                    score_tokens(model, words, np.array([0, len(words)]), start)
    failures.conclude()


def _graph(given: Input, model: LanguageModel, options: LatticeOptions) -> Graph:
    lattice, links = given.lattice, Links.of(given.lattice)
    origin, groups = links.in_lattice, time_groups(lattice)
    words, acoustic, old = given.words[origin], lattice.acoustic[origin], lattice.language[origin]
    ahead = np.zeros(lattice.node_count)
    if options.look_ahead_semiring != "none":
        scale = options.look_ahead_lm_scale
        scale = options.lm_scale if scale is None else scale
        softness = scale if options.look_ahead_semiring == "log" else 0
        ahead = links.look_ahead(acoustic + scale * old, softness)
    # rwthlm prunes when it moves on to a later time, and it never visits the last node.
    last = lattice.node_count - 1
    exempt = groups[links.sources] == groups[links.targets]
    exempt |= (links.targets == last) & (groups[last] == last)
    is_unknown = (words == model.vocabulary.unknown_id) & options.unk
    return Graph(
        targets=links.targets,
        in_lattice=origin,
        words=words,
        fixed=acoustic,
        kept=old * (words == SILENT),
        old=old,
        unknown=-math.log(options.num_oovs + 1) * is_unknown,
        detours=np.zeros(len(origin)),
        exempt=exempt,
        link_counts=np.bincount(links.sources, minlength=lattice.node_count),
        nodes=links.nodes,
        ahead=ahead,
        waves=node_waves(lattice, groups),
        rivals=groups,
    )


def _write(report: Report, options: LatticeOptions) -> None:
    if options.output == "ctm":
        suffix, lines = ".ctm", report.ctm()
    elif options.output == "lattice":
        suffix, lines = ".rescored", report.rescored_lattice()
    else:
        suffix, lines = ".rescored", report.expanded_lattice(options.lm_scale)
    stem = report.path.removesuffix(".gz")
    with write_text(stem + suffix + report.path[len(stem) :], errors="surrogateescape") as stream:
        stream.writelines(line + "\n" for line in lines)
