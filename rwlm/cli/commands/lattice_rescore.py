"""rwlm lattice-rescore"""

from itertools import islice
from typing import TYPE_CHECKING, Any

import click

from rwlm.cli import list_options, options
from rwlm.cli.model_options import model_argument
from rwlm.cli.rescoring_options import weight_options
from rwlm.errors import UsageError
from rwlm.files import protect_inputs

if TYPE_CHECKING:
    from rwlm.tasks.loading import ModelChoice


@click.command()
@model_argument
@click.argument("lattices", nargs=-1, required=True, metavar="LATTICE...")
@click.option("--format", type=click.Choice(["slf", "pocketsphinx", "kaldi"]), default="slf")
@click.option("--words", metavar="FILE", help="The symbol table of Kaldi lattices: words.txt.")
@click.option(
    "--emit",
    type=click.Choice(["best", "ctm", "nbest", "lattice", "expanded-lattice"]),
    default="best",
    help="The best path, with or without times; lists as JSONL; the lattice with new LM scores; "
    "or the lattice with a node for each history.",
)
@click.option("--nbest", type=click.IntRange(min=1), default=100, help="The size of each list.")
@weight_options
@click.option(
    "--beam",
    type=click.FloatRange(min=0),
    help="Drop hypotheses that are this many times S below the best. 0 drops none.  "
    "[default: 5; 10 for expanded lattices, or with no old LM or look-ahead; 0 for lists]",
)
@click.option(
    "--node-limit",
    type=click.IntRange(min=0),
    help="Hypotheses to keep at each node. 0 keeps all.  [default: 20, or the size of the lists]",
)
@click.option(
    "--recombine",
    type=click.IntRange(min=0),
    default=20,
    metavar="N",
    help="At each node, merge hypotheses whose last N words agree. 0 needs all words to agree.",
)
@click.option(
    "--look-ahead",
    type=click.Choice(["best", "sum", "none"]),
    default="best",
    help="When pruning, add the old score of the best way to the end, or of all ways.",
)
@click.option(
    "--filler",
    "fillers",
    multiple=True,
    metavar="LABEL",
    help="A label that is no word, besides !NULL, <sil>, [NOISE] and their like. Repeatable.",
)
@click.option(
    "--frame-shift",
    type=click.FloatRange(0, 1, min_open=True),
    default=0.01,
    help="Seconds for each frame of a Kaldi lattice; 0.03 for chain models.",
)
@list_options.context
@options.shard
@options.output
@options.encoding
@options.threads
def command(
    model: "ModelChoice",
    lattices: tuple[str, ...],
    format: str,
    words: str | None,
    emit: str,
    nbest: int,
    chosen: dict[str, Any],
    arpa: str | None,
    beam: float | None,
    node_limit: int | None,
    frame_shift: float,
    shard: slice,
    output: str,
    encoding: str,
    **search: Any,
) -> None:
    """Rescore lattices with a language model. A LATTICE is a file, or a folder of them.

    \b
    In natural logs, higher being better, whatever the base and sign of the lattices:
        total = acoustic + S * mix(MODEL, old LM; L on MODEL) + P * words

    S and P default to those in an SLF header. If -o is a folder or ends in /, it gets a file for
    each lattice. A bad lattice is named and skipped, and the exit status is then 1.
    """
    if (format == "kaldi") != (words is not None):
        raise UsageError("--format kaldi and --words FILE, its symbol table, need each other")
    if search["context"] == "stream" and shard.step > 1:
        raise UsageError("--context stream needs every lattice, so it cannot be used with --shard")

    from rwlm.formats.arpa import read_arpa
    from rwlm.formats.lattice.files import LatticeFormat
    from rwlm.formats.lattice.kaldi import read_symbols
    from rwlm.formats.lattice.sources import lattice_files
    from rwlm.tasks.lattice.output import write_results
    from rwlm.tasks.lattice.rescoring import WIDE_BEAM, Rescorer, SearchOptions

    files = list(lattice_files(lattices))
    protect_inputs(output, *model.paths, *files, words)
    symbols = read_symbols(words, encoding) if words else {}
    reader = LatticeFormat(format, encoding, symbols, frame_shift)
    if beam is None:  # these two hold only what survives
        beam = {"nbest": 0, "expanded-lattice": WIDE_BEAM}.get(emit)
    if node_limit is None:
        node_limit = max(SearchOptions.node_limit, nbest if emit == "nbest" else 0)
    rescorer = Rescorer(
        model.open(encoding),
        reader,
        chosen,
        read_arpa(arpa, encoding) if arpa else None,
        SearchOptions(beam, node_limit, every_link=emit == "lattice", **search),
    )
    texts = islice(reader.texts(files), shard.start, None, shard.step)
    write_results(rescorer.rescore(texts), output, reader, emit, nbest)
