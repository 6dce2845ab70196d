"""For each parser: a command that reads the file IN, and valid contents to start from.

The commands run in a folder that `prepare` fills. They may succeed or refuse; all else is a fault.
"""

import contextlib
import gzip
import io
import json
import re
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
from safetensors.numpy import save_file

from rwlm.cli import rwlm
from rwlm.config import make_config
from rwlm.errors import RwlmError
from rwlm.formats.container import read_container, write_container
from rwlm.formats.exchange import Source
from rwlm.formats.frameworks.vocabulary import read_vocabulary as read_framework_words
from rwlm.formats.model_file import StoredModel, write_model
from rwlm.formats.rwthlm.names import parse_name
from rwlm.formats.rwthlm.vocabulary import read_vocabulary
from rwlm.formats.training_log import read_history
from rwlm.formats.word_lists import read_classes, read_words
from rwlm.nn.architecture import parse_layers
from rwlm.vocabulary import Vocabulary
from tests.lattice_samples import SYMBOLS, kaldi_text, random_links, slf_text
from tests.networks import random_model
from tests.ngram_samples import arpa_text, random_entries


class Target(NamedTuple):
    """`work` is a command line or a function. `seeds` are contents, or files that `prepare` makes.

    With several `files`, the input is cut at each record separator (0x1E) to fill them.
    """

    work: str | Callable[[], object]
    seeds: list[str | bytes | Path]
    files: tuple[str, ...] = ("IN",)


def command(line):
    rwlm.main(line.split(), standalone_mode=False)


def with_new_header():
    """A checksum stops nearly every mutation, so here the header gets a new one."""
    try:
        header = dict(json.loads(Path("IN").read_bytes()))
    except (ValueError, TypeError, RecursionError):
        return
    write_container("sealed", "model", 1, header, read_container("model", "model", 1)[1])
    command("info sealed")
    command("evaluate-perplexity sealed text")


def importing(program, name):
    """Libraries read these frameworks' files, so the input is lines of a name and a shape."""

    def work():
        rows = re.findall(r"^([\w./]+)((?: [0-9]){0,3})$", Path("IN").read_text("latin-1"), re.M)
        arrays = {key: np.ones([*map(int, shape.split())], np.float32) for key, shape in rows}
        arrays = {key: array for key, array in arrays.items() if key not in RESERVED}
        np.savez(name, **arrays) if name.endswith(".npz") else save_file(arrays, name)
        command(f"import {name} imported --from {program} --vocab three --overwrite")
        command("evaluate-perplexity imported text")

    return work


def layers():
    parse_layers(Path("IN").read_text("latin-1"))


RESERVED = "file", "allow_pickle", "__metadata__"  # by the functions that save arrays
LINKS = random_links(1, nodes=4)
SLF = slf_text(LINKS)
NODE_WORDS = (
    "VERSION=1.0\nlmscale=2 wdpenalty=-1 base=10\nstart=0\nend=2\nN=3 L=2\nI=0 t=0 W=!SENT_START\n"
    'I=1 t=.1 W="a" v=1\nI=2 t=.2 W=!SENT_END\nJ=0 S=0 E=1 a=-1 p=1\nJ=1 S=1 E=2 a=-2 l=-1\n'
)
TIMED = "NBestList2.0\n(-9) a ( st: 0.1 et: 0.2 g: -3 a: -4 ) b ( st: 0.2 et: 0.4 g: -1 a: -1 )\n"
LOG = '{"event": "train", "step": 1, "epoch": 0.5, "seconds": 1, "loss": 2, "learning_rate": 1}\n'
PYTORCH = (
    "encoder.weight 3 2\nrnn.weight_ih_l0 8 2\nrnn.weight_hh_l0 8 2\nrnn.bias_ih_l0 8\n"
    "decoder.weight 3 2\ndecoder.bias 3\n"
)
CHAINER = "embed/W 3 2\nl1/upward/W 8 2\nl1/upward/b 8\nl1/lateral/W 8 2\nl2/W 3 2\nl2/b 3\n"
TENSORFLOW = (
    "embedding 3 2\nrnn/basic_lstm_cell/kernel 4 8\nrnn/basic_lstm_cell/bias 8\n"
    "softmax_w 2 3\nsoftmax_b 3\n"
)
LISTS, LATTICES = "nbest-rescore model --emit nbest", "lattice-rescore model --lambda 0.5"
RWTHLM = "rwthlm --vocab lm-i2-m2.vocab"

TARGETS = {
    "text": Target(
        "evaluate-perplexity model IN --per-word",
        ["\ufeff<s> a e\u0301 </s>\r\nb\tc", gzip.compress(b"a b\n", mtime=0)],
    ),
    "config": Target(
        lambda: make_config("IN"),
        ['train = ["a"]\ndev = "b"\nepochs = 2\ndropout = 0.1\ntie = true\noutput = "full"\n'],
    ),
    "layers": Target(layers, ["embed:4,lstm:8:projection=4:forget-bias=1,gru:3,dense:2"]),
    "words": Target(lambda: read_words("IN"), ["a\nb\n", "a 1\nb 2.5\n", " 3 a\n 1 b\n"]),
    "classes": Target(lambda: read_classes("IN"), ["a 0\nb 0\n", "01 a 3\n", "C 0.5 a\nC b\n"]),
    "model": Target("evaluate-perplexity IN text", [Path("model")]),
    "model-header": Target(with_new_header, [Path("header")]),
    "log": Target(lambda: read_history("IN"), [LOG + LOG.replace("train", "start")]),
    "arpa": Target("evaluate-perplexity IN text", [arpa_text(random_entries(0, "ab"))]),
    "weights": Target(
        f"{LISTS} lists --format jsonl --weights IN", ["lm-scale = 9.5\nword-penalty = -1\n"]
    ),
    "transcripts": Target("wer IN HYP", ["u a b\nv\n\x1ev c\nu a\n"], ("IN", "HYP")),
    "nbest-jsonl": Target(f"{LISTS} IN --format jsonl", [Path("lists")]),
    "nbest-moses": Target(
        f"{LISTS} IN --format moses",
        ["0 ||| a b ||| LM0= -3 TM0= -1 -2 ||| -4.5\n0 ||| a |0-1| ||| lm0: 1 ||| -5 ||| 0-0\n"],
    ),
    "nbest-srilm": Target(
        f"{LISTS} IN --format srilm -o out/",
        ["-10 -2.5 2 a b\n-11 -1 0\n", "NBestList1.0\n(-90) <s> a </s>\n", TIMED],
    ),
    "nbest-kaldi": Target(
        f"{LISTS} kaldi --format kaldi -o out/",
        ["u-1 a b\nu-2\nv-1 c\n\x1eu-1 3\nu-2 4\nv-1 5\n\x1eu-1 1\nu-2 2\nv-1 .5\n"],
        ("kaldi/words_text", "kaldi/ac_cost", "kaldi/lm_cost"),
    ),
    "rnnlm": Target("rnnlm -rnnlm model -test IN -nbest", ["1 a b\n1 <RNN_UNK>\n\n2 c\n"]),
    "slf": Target(f"{LATTICES} IN --format slf --emit lattice", [SLF + SLF, NODE_WORDS]),
    "pocketsphinx": Target(
        "lattice-rescore model IN --format pocketsphinx --emit ctm", [NODE_WORDS]
    ),
    "kaldi-lattice": Target(
        f"{LATTICES} IN --format kaldi --words symbols --emit expanded-lattice",
        [kaldi_text(LINKS) + kaldi_text(LINKS, "v")],
    ),
    "kaldi-symbols": Target(f"{LATTICES} archive --format kaldi --words IN", [Path("symbols")]),
    "import-vocabulary": Target(
        lambda: read_framework_words(Source("", "IN")), ["a\n<eos>\n", "</s> 1\na 0\n"]
    ),
    "import-json": Target(
        lambda: read_framework_words(Source("", "IN.json")),
        ['["a", "</s>"]', '{"a": 1, "<eos>": 0}'],
        ("IN.json",),
    ),
    "pytorch": Target(importing("pytorch", "in.safetensors"), [PYTORCH]),
    "chainer": Target(importing("chainer", "in.npz"), [CHAINER]),
    "tensorflow": Target(importing("tensorflow", "in.npz"), [TENSORFLOW]),
    "rwthlm-name": Target(lambda: parse_name(Path("IN").read_text("latin-1")), ["a-2300-L3-m3"]),
    "rwthlm-vocabulary": Target(
        lambda: read_vocabulary("IN", "<sb>"), [Path("lm-i2-m2.vocab"), "a 0\nb 0\n<sb> 1\n"]
    ),
    "rwthlm-network": Target(
        f"{RWTHLM} --ppl text in-i2-m2", [Path("lm-i2-m2")], files=("in-i2-m2",)
    ),
    "rwthlm-config": Target(
        f"{RWTHLM} --ppl text --config IN lm-i2-m2", ["# a\nunk = true\nword-wrapping = verbatim\n"]
    ),
    "rwthlm-lattice": Target(
        f"{RWTHLM} --unk --lambda 0.5 --pruning-threshold 100 IN lm-i2-m2", [SLF, NODE_WORDS]
    ),
}


def prepare():
    """Fill the current folder with what the commands read besides their input."""
    words = ["</s>", "<unk>", *"abcdef"]
    network = random_model("embed:2,lstm:2", len(words)).network
    write_model("model", StoredModel(network, Vocabulary(words)))
    header = read_container("model", "model", 1)[0]
    Path("header").write_text(json.dumps(header))
    Path("text").write_text("a b\nc z <unk>\n")
    Path("symbols").write_text("".join(f"{word} {n}\n" for n, word in enumerate(SYMBOLS)))
    Path("three").write_text("a\n</s>\n<unk>\n")
    Path("archive").write_text(kaldi_text(LINKS))
    rows = [{"utt": "u", "rank": n + 1, "text": "a b"[n:], "am": -1.5, "lm": -n} for n in (0, 1)]
    Path("lists").write_text("".join(json.dumps(row) + "\n" for row in rows))
    Path("kaldi").mkdir()
    with contextlib.redirect_stdout(io.StringIO()):
        command(f"{RWTHLM} --unk --train text --dev text --max-epoch 1 --learning-rate .1 lm-i2-m2")


def seeds(target):
    contents = (s.read_bytes() if isinstance(s, Path) else s for s in target.seeds)
    return [content.encode() if isinstance(content, str) else content for content in contents]


def accepts(target, content):
    """Whether the command succeeds on this content. Raises what would be a traceback."""
    parts = content.split(b"\x1e", len(target.files) - 1) + [b""] * len(target.files)
    for name, part in zip(target.files, parts, strict=False):
        Path(name).write_bytes(part)
    shutil.rmtree("out", ignore_errors=True)
    output = io.TextIOWrapper(io.BytesIO(), "utf-8")
    try:
        with contextlib.redirect_stdout(output):
            command(target.work) if isinstance(target.work, str) else target.work()
    except (RwlmError, click.ClickException):
        return False
    return True
