"""Compiled kernels kept on disk.

Numba's own cache goes stale when a callee in another file changes, lets simultaneous runs claim
one file, and does not recover from a damaged entry. Here the folder is named after all kernel
sources and the target CPU, and each entry is one checksummed file that appears by renaming.
"""

import hashlib
import logging
import os
import pickle
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core import caching, compiler, config, serialize
from numba.core.runtime import rtsys

from rwlm.errors import RwlmError
from rwlm.files import replacing
from rwlm.kernels import target

_DIGEST_BYTES = 32


@cache
def folder() -> Path | None:
    """The first usable place. Entries are pickles, so no other user may be able to write there."""
    digest = hashlib.sha256()
    for source in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(source.read_bytes())
    versions = sys.implementation.cache_tag, numba.__version__, llvmlite.__version__
    digest.update(
        repr((versions, target.CPU, sorted(target.FEATURES), config.BOUNDSCHECK)).encode()
    )
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    for parent in os.environ.get("NUMBA_CACHE_DIR") or f"{home}/rwlm", None:
        with suppress(OSError):
            name = f"rwlm-{os.getuid()}-{digest.hexdigest()[:20]}"
            path = Path(parent or tempfile.gettempdir(), name)
            path.mkdir(mode=0o700, parents=True, exist_ok=True)
            status = path.lstat()
            private = status.st_uid == os.getuid() and not status.st_mode & 0o022
            if private and os.access(path, os.W_OK):
                return path
    return None


@cache
def _announce_compiling() -> None:
    logging.getLogger("rwlm").warning("Compiling kernels for this CPU; later runs reuse them.")


class KernelCache(caching.NullCache):
    """The entries of one function, which its module and qualified name must identify."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = f"{function.__module__}.{function.__qualname__}"

    def _entry(self, signature: Any) -> Path | None:
        directory = folder()
        key = hashlib.sha256(f"{self._name}{signature}".encode()).hexdigest()[:24]
        return directory and directory / key

    def load_overload(self, signature: Any, context: Any) -> Any:
        entry = self._entry(signature)
        stored = b""
        with suppress(OSError):
            stored = entry.read_bytes() if entry else b""
        digest, payload = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
        if hashlib.sha256(payload).digest() != digest:
            _announce_compiling()
            return None
        rtsys.initialize(context)
        return compiler.CompileResult._rebuild(context, *pickle.loads(payload))

    def save_overload(self, signature: Any, result: Any) -> None:
        entry = self._entry(signature)
        if entry and not result.library.has_dynamic_globals:
            payload = serialize.dumps(result._reduce())
            with suppress(RwlmError), replacing(entry) as temporary:  # a full disk costs only time
                temporary.write_bytes(hashlib.sha256(payload).digest() + payload)
