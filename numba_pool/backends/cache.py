"""One cache of compiled kernels for all back ends, in memory and on disk.

A disk entry is named by a hash of the traced kernel itself, with the tools' versions and the
device. So no edit to a kernel, a helper or a user's function can reach an old entry.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import uuid
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import platformdirs

from ..lang.compiling import Signature, Traced, trace_kernel
from ..lang.forking import unforkable_lock
from .base import Compiled, Device

MOST_BYTES = 128 << 20
PATIENCE_SECONDS = 30  # for another process's compiler, which may be suspended

_DIGEST_BYTES = hashlib.sha256().digest_size
_BLOCK_BYTES = 4096  # what even the shortest file takes on a disk
# The folder may hold other files too. Only entries, whole or half written, have such names.
_OURS = re.compile(r"numba_pool-([0-9a-f]{64}|[0-9a-f]{32}\.partial)")

statistics: Counter[str] = Counter(compiled=0, loaded=0)


_by_signature: dict[tuple[Device, Signature], Compiled] = {}
_by_text: dict[tuple[Device, str], Any] = {}
_compiling = unforkable_lock()


def compiled(device: Device, signature: Signature) -> Compiled:
    """A built-in kernel's code for a device, traced only once in a process."""
    if (device, signature) not in _by_signature:
        _by_signature[device, signature] = load(device, signature, trace_kernel(signature))
    return _by_signature[device, signature]


def load(device: Device, signature: Signature, traced: Traced) -> Compiled:
    """A traced kernel's code, compiled only if neither cache has it."""
    name = entry_name(device.identity, str(traced.module))
    with _compiling:
        if (device, name) not in _by_text:
            with _turn_at(name):
                binary = read(name)
                statistics["compiled" if binary is None else "loaded"] += 1
                if binary is None:
                    write(name, binary := device.compile(traced.module))
            _by_text[device, name] = device.load(binary)
    tables = [np.frombuffer(table.tobytes() or bytes(8), np.uint8) for table in traced.facts.tables]
    uploaded = list(map(device.upload, tables))
    return Compiled(_by_text[device, name], traced.facts, signature.scalars, uploaded)


@contextlib.contextmanager
def _turn_at(name: str) -> Iterator[None]:
    """Of several processes that need a kernel, such as Dask's workers, only one compiles it."""
    with contextlib.ExitStack() as stack:
        # The lock only saves work, so a folder or a file system that refuses it is no obstacle.
        with contextlib.suppress(filelock.Timeout, OSError, NotImplementedError):
            directory().mkdir(mode=0o700, parents=True, exist_ok=True)
            stack.enter_context(filelock.FileLock(_file(f"{name[:2]}.lock"), PATIENCE_SECONDS))
        yield


def directory() -> Path:
    if chosen := os.environ.get("NUMBA_POOL_CACHE_DIR"):
        return Path(os.path.expanduser(chosen))
    return platformdirs.user_cache_path("numba_pool", appauthor=False)


def _file(name: str) -> Path:
    return directory() / f"numba_pool-{name}"


def entry_name(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()


def _seal(name: str, content: bytes) -> bytes:
    return hashlib.sha256(name.encode() + content).digest()


def read(name: str) -> bytes | None:
    """An entry's content, or None if it is missing or damaged."""
    try:
        stored = _file(name).read_bytes()
    except OSError:
        return None
    with contextlib.suppress(OSError):
        os.utime(_file(name))  # marks it as used: many file systems keep no time of access
    seal, content = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
    return content if seal == _seal(name, content) else None


def write(name: str, content: bytes) -> None:
    """Store an entry if the disk allows. Readers see all of it or none."""
    partial = _file(f"{uuid.uuid4().hex}.partial")
    with contextlib.suppress(OSError):
        partial.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            partial.write_bytes(_seal(name, content) + content)
            partial.replace(_file(name))
        finally:
            partial.unlink(missing_ok=True)
        _trim()


def _trim() -> None:
    """Keep the most recently used entries that fit. Other processes may be trimming too."""
    entries = []
    for name in filter(_OURS.fullmatch, os.listdir(directory())):
        with contextlib.suppress(OSError):
            status = (path := directory() / name).stat()
            entries.append((status.st_mtime_ns, max(status.st_size, _BLOCK_BYTES), path))
    total = 0
    for _, size, path in sorted(entries, reverse=True):
        total += size
        if total > MOST_BYTES:
            with contextlib.suppress(OSError):
                path.unlink()
