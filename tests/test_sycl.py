"""What is particular to the SYCL back end: its SPIR-V, its compiler and its imports."""

import importlib.util
import itertools
import os
import shutil
import subprocess
import sys
from functools import partial

import kernel_zoo
import numpy as np
import pytest
from support import ROOT, python, random

import numba_pool as npl
from numba_pool.backends.sycl import compiler

pytestmark = pytest.mark.only_on("sycl")
KERNEL, FLOAT64 = 6, 10  # SPIR-V capabilities
HAS_DPEX = importlib.util.find_spec("numba_dpex") is not None


def test_devices_name_the_compiler(device):
    assert device in npl.devices() and device.compiler == ("numba-dpex" if HAS_DPEX else "llvmlite")


def without_float64(device, monkeypatch):
    monkeypatch.setattr(
        device, "target", type(device.target)(has_float64=False, prefers_int32=True)
    )
    monkeypatch.setattr(device, "is_gpu", True)
    monkeypatch.setattr(device, "vector_bytes", 16)


def capabilities(spirv):
    """They come first, as instructions of two words each."""
    words = np.frombuffer(spirv, "<u4")[5:].tolist()
    pairs = zip(words[::2], words[1::2], strict=False)
    return {number for _, number in itertools.takewhile(lambda pair: pair[0] == 0x2_0011, pairs)}


@pytest.mark.parametrize("as_gpu", [False, True])
def test_every_kernel_is_valid_spirv_without_float64(device, monkeypatch, as_gpu):
    validates = shutil.which("spirv-val") or "CI" in os.environ
    if as_gpu:
        without_float64(device, monkeypatch)
    for kernel, module in kernel_zoo.traced(device, monkeypatch):
        _, spirv = compiler.compiler.to_spirv(str(module), device.queue.sycl_device.filter_string)
        assert KERNEL in capabilities(spirv) and FLOAT64 not in capabilities(spirv), kernel
        if validates:
            subprocess.run(["spirv-val", "-"], input=spirv, check=True)
    if not validates:
        pytest.skip("spirv-val, from the spirv-tools package, is not installed")


def test_float64_on_a_device_without_it_is_refused(run, monkeypatch):
    x = run.put(random((1, 77, 2), "f8"))
    without_float64(run.device, monkeypatch)
    with pytest.raises(TypeError, match=r"float64, which .* lacks"):
        npl.max_pool(x, (2,))


def test_a_failing_or_dying_compiler_is_an_exception(device, monkeypatch):
    name = device.queue.sycl_device.filter_string
    ((_, module),) = kernel_zoo.traced(
        device, monkeypatch, [partial(npl.max_pool3d, kernel_zoo.X, 2)]
    )
    for broken in ("no module", str(module).replace("_Z13get_global_idj", "_Z7unknownj")):
        with pytest.raises(npl.CompilerError):
            compiler.compiler.to_spirv(broken, name)
    compiler.compiler.to_spirv(str(module), name)
    compiler.compiler.child.kill()
    with pytest.raises(npl.CompilerError, match="its process ended"):
        monkeypatch.setattr(
            compiler.compiler.child, "poll", lambda: None
        )  # it dies during the request
        compiler.compiler.to_spirv(str(module), name)
    assert compiler.compiler.to_spirv(str(module), name)


def test_without_a_compiler_the_cpu_stands_in_and_warns_once(run, monkeypatch):
    x = run.put(np.arange(8, dtype="f4").reshape(1, 8, 1))
    monkeypatch.setattr(run.device, "compiler", None)
    with pytest.warns(RuntimeWarning, match="no SYCL compiler") as caught:
        y = npl.max_pool(npl.max_pool(x, (2,)), (2,))
    assert (
        len(caught) == 1 and y.sycl_queue == x.sycl_queue and run.get(y).ravel().tolist() == [3, 7]
    )


def in_clean_process(code, monkeypatch, **environment):
    for name in ("LD_LIBRARY_PATH", "OCL_ICD_FILENAMES", "CL_CONFIG_CPU_TARGET_ARCH"):
        monkeypatch.delenv(name, raising=False)
    return python(code, **environment)


def test_dpnp_arrays_with_imports_in_sorted_order(monkeypatch):
    code = """
        import dpctl, dpnp, numba_pool as npl
        y = npl.avg_pool(dpnp.arange(8, dtype="f4").reshape(1, 8, 1) * 2, (2,))
        print(type(y) is dpnp.ndarray, float((y + 1).sum()))
    """
    setting = {"LD_LIBRARY_PATH": f"{sys.prefix}/lib"} if HAS_DPEX else {}
    assert in_clean_process(code, monkeypatch, **setting) == "True 32.0"


if HAS_DPEX:

    def test_no_shell_variable_is_needed_and_torch_is_unharmed(monkeypatch):
        code = """
            import numba_pool as npl
            import dpctl.tensor, numpy as np
            y = npl.max_pool(dpctl.tensor.ones((1, 8, 1), dtype="f4"), (2,))
            import torch
            a = np.random.default_rng(0).random((300, 300), "f4")
            np.testing.assert_allclose(torch.from_numpy(a) @ torch.from_numpy(a), a @ a, rtol=1e-4)
            print(dpctl.tensor.asnumpy(y).sum())
        """
        assert in_clean_process(code, monkeypatch) == "4.0"


def test_the_compiler_finds_this_package_and_imports_no_stray_file(tmp_path):
    home, elsewhere = tmp_path / "home", tmp_path / "elsewhere"
    shutil.copytree(ROOT / "numba_pool", home / "numba_pool")
    with (home / "numba_pool/backends/sycl/worker.py").open("a") as worker:
        worker.write(f"open({str(tmp_path / 'found')!r}, 'w').close()")
    (elsewhere / "relative").mkdir(parents=True)
    code = """
        import os, pathlib, sys
        import numpy as np, numba_pool as npl
        x = npl.to_device(np.arange(8, dtype="f4").reshape(1, 8, 1), "sycl")
        home, elsewhere = os.getcwd(), sys.argv[1]
        os.chdir(elsewhere)
        sys.path[:0] = ["relative", pathlib.Path(elsewhere), elsewhere, home]
        os.environ["PYTHONPATH"] = os.pathsep.join([".", elsewhere])
        for folder in (home, ".", "relative"):
            for name in ("random", "numpy", "numba_pool", "sitecustomize", "usercustomize"):
                pathlib.Path(folder, name + ".py").write_text("import os; os._exit(1)")
        print(npl.to_numpy(npl.max_pool(x, (2,))).sum())
    """
    assert python(code, elsewhere, cwd=home, NUMBA_POOL_CACHE_DIR=tmp_path / "cache") == "16.0"
    assert (tmp_path / "found").exists()
