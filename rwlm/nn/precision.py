"""Which number types `--precision` stands for."""

from typing import NamedTuple

from rwlm.errors import UsageError
from rwlm.kernels.packing import Kind
from rwlm.kernels.target import HAS_INT8_PRODUCTS, HAS_INT16_PRODUCTS
from rwlm.nn.network import Network

_LEAST_INT8_WORDS = 2000  # a smaller softmax is a small part of the work


class Precision(NamedTuple):
    layers: Kind
    output: Kind
    weight_gradients: Kind | None = None  # of the layers, if not their own kind


FLOAT32 = Precision(Kind.FLOAT32, Kind.FLOAT32)


def narrowest(precision: str) -> Precision:
    """The narrowest types that `precision` allows and that this CPU gains from."""
    if precision not in ("fast", "float32"):
        raise UsageError(f"precision must be 'fast' or 'float32', not {precision!r}")
    if precision == "float32" or not HAS_INT16_PRODUCTS:
        return FLOAT32
    least = Kind.INT8 if HAS_INT8_PRODUCTS else Kind.INT16
    return Precision(Kind.INT16, least, least)


def fastest(network: Network, precision: str) -> Precision:
    """Of those, the ones that this network gains from."""
    architecture, kinds = network.architecture, narrowest(precision)
    large = architecture.output != "classes" and architecture.words >= _LEAST_INT8_WORDS
    return kinds if large else kinds._replace(output=kinds.layers)
