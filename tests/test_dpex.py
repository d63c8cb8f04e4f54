"""Programs move between numba-dpex and this package with only their imports changed."""

import sys
from importlib.util import find_spec
from pathlib import Path

import example_kernels
import pytest
from support import ROOT, python

pytestmark = pytest.mark.only_on("sycl")
THEIRS = Path(find_spec("numba_dpex").origin).parent / "examples/kernel"
LEFT_OUT = {"kernel_specialization", "pipelining"}  # one needs internal types, the other minutes
ENVIRONMENT = {"LD_LIBRARY_PATH": f"{sys.prefix}/lib", "PYTHONPATH": f"{ROOT / 'tests'}"}


def test_our_examples_run_under_stock_numba_dpex(tmp_path):
    for path in example_kernels.FOLDER.glob("*.py"):
        (tmp_path / path.name).write_text(path.read_text().replace("numba_pool", "numba_dpex"))
    code = """
        import sys, numba_pool, dpctl.tensor, example_kernels
        for check in example_kernels.CHECKS:
            example_kernels.run(check, dpctl.tensor.asarray, dpctl.tensor.asnumpy, 17, sys.argv[1])
        print("numba_dpex" in sys.modules, numba_pool.backends.cache.statistics.total())
    """
    assert python(code, tmp_path, cwd=ROOT, **ENVIRONMENT) == "True 0"


def test_numba_dpexs_examples_run_here(tmp_path):
    """Each checks its own results."""
    for path in (it for it in THEIRS.glob("*.py") if it.stem not in LEFT_OUT):
        (tmp_path / path.name).write_text(path.read_text().replace("numba_dpex", "numba_pool"))
    code = """
        import pathlib, runpy, sys, numba_pool
        paths = sorted(pathlib.Path(sys.argv.pop()).glob("*.py"))
        for path in paths:
            runpy.run_path(path, run_name="__main__")
        print(len(paths), "numba_dpex" in sys.modules)
    """
    assert python(code, tmp_path, cwd=ROOT, **ENVIRONMENT).endswith("12 False")
