"""rwthlm's options, apart from those for lattices."""

from dataclasses import dataclass

from rwlm.formats.rwthlm.vocabulary import BOUNDARY
from rwlm.text import UNKNOWN


@dataclass(frozen=True)
class Settings:
    """The names are rwthlm's. A `momentum` of None was not given, and is 0."""

    network: str
    vocab: str | None = None
    remap: str | None = None
    unk: bool = False
    map_unk: str = UNKNOWN
    map_sb: str = BOUNDARY
    num_oovs: int = 0
    train: str | None = None
    dev: str | None = None
    ppl: str | None = None
    word_wrapping: str = "fixed"
    sequence_length: int = 100
    batch_size: int = 1
    no_bias: bool = False
    feedforward: bool = False
    learning_rate: float | None = None
    momentum: float | None = None
    max_epoch: int = 0
    no_shuffling: bool = False
    random_seed: int = 1
    verbose: bool = False
    debug_no_sb: bool = False
    self_test: bool = False
    precision: str = "float32"
