"""Cutting a stream into batches that are large enough to be fast, and small enough to hold."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")


def batched(
    items: Iterable[Item], size_of: Callable[[Item], int], enough: int, most_items: float = math.inf
) -> Iterator[list[Item]]:
    """Each batch ends with the item that brings its size to `enough`, and reads no further."""
    batch, size = [], 0
    for item in items:
        batch.append(item)
        size += size_of(item)
        if size >= enough or len(batch) == most_items:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
