"""The step from a traced kernel to SPIR-V, taken in a child process.

numba-dpex needs MKL on the library path, which would corrupt a torch in the same process, and LLVM
aborts on what it cannot translate. In a child, neither can harm the caller.
"""

from __future__ import annotations

import atexit
import functools
import glob
import importlib.metadata
import importlib.util
import marshal
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from ..base import CompilerError
from .runtime import library_folder

_MODULES = {"numba-dpex": "with_dpex", "llvmlite": "with_llvmlite"}

# The child imports from the standard library, then from folders of installed packages, and from
# nowhere else. This package is loaded by its place, since any file at all may lie beside it.
_START = """
import sys
compiler, home, *folders = sys.argv[1:]
sys.path[:] = [*filter(None, sys.path), *folders]

import importlib.machinery, importlib.util, site
site.main()
spec = importlib.machinery.PathFinder.find_spec("numba_pool", [home])
sys.modules[spec.name] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules[spec.name])

from numba_pool.backends.sycl.worker import serve
serve(compiler)
"""
_HOME = Path(__file__).absolute().parents[3]


@functools.cache
def installed() -> str | None:
    """The compiler to use: numba-dpex wherever it is installed."""
    if importlib.util.find_spec("numba_dpex"):
        return "numba-dpex"
    return "llvmlite" if _llvmlite_version() >= (0, 50) else None


def _llvmlite_version() -> tuple[int, ...]:
    return tuple(map(int, importlib.metadata.version("llvmlite").split(".")[:2]))


def version() -> str:
    compiler = installed()
    return f"{compiler} {compiler and importlib.metadata.version(compiler)} {_llvmlite_version()}"


def _package_folders() -> list[str]:
    """The folders of `sys.path` that packages were installed into."""
    fixed = [entry for entry in sys.path if isinstance(entry, str) and os.path.isabs(entry)]
    return [folder for folder in fixed if glob.glob("*.dist-info", root_dir=folder)]


class Compiler:
    """One child, started on first use and kept for later kernels."""

    def __init__(self) -> None:
        self.child: subprocess.Popen[bytes] | None = None
        self.owner = os.getpid()
        atexit.register(self.stop)

    def _start(self) -> subprocess.Popen[bytes]:
        paths = [str(library_folder() or ""), os.environ.get("LD_LIBRARY_PATH", "")]
        environment = os.environ | {
            "LD_LIBRARY_PATH": os.pathsep.join(filter(None, paths)),
            "NUMBA_DISABLE_INTEL_SVML": "1",  # or a scalar sqrt brings symbols that SPIR-V lacks
        }
        environment.pop("PYTHONPATH", None)
        self.log, self.owner = tempfile.TemporaryFile(), os.getpid()  # noqa: SIM115
        arguments = _MODULES[installed() or ""], str(_HOME), *_package_folders()
        command = [sys.executable, "-S", "-c", _START, *arguments]
        return subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self.log,
            env=environment, start_new_session=True,
        )  # fmt: skip

    def stop(self) -> None:
        child, self.child = self.child, None
        if child and self.owner == os.getpid():
            child.kill()
            child.communicate()
            self.log.close()

    def to_spirv(self, text: str, device: str) -> tuple[str, bytes]:
        """The entry point's name, and a module that builds on a device, given as a filter."""
        if self.child is None or self.owner != os.getpid() or self.child.poll() is not None:
            self.stop()
            self.child = self._start()
        assert self.child.stdin and self.child.stdout
        try:
            marshal.dump((text, device), self.child.stdin)
            self.child.stdin.flush()
            answer = marshal.load(self.child.stdout)
        except (EOFError, OSError):
            self.log.seek(0)
            answer = f"its process ended.\n{self.log.read()[-2000:].decode(errors='replace')}"
            self.stop()
        except BaseException:  # such as Ctrl-C: a late answer would go to the next kernel
            self.stop()
            raise
        if isinstance(answer, str):
            raise CompilerError(f"{installed()} could not compile a kernel: {answer}")
        return answer


compiler = Compiler()
