"""For each back end: its data, its peers, how to wait for it, and its memory floor."""

import numba
import numpy as np
import peers
import rows
from timing import interleaved

import numba_pool as npl


@numba.njit(parallel=True, cache=True)
def _read_and_write(source, target):
    seen = np.uint64(0)
    for n in numba.prange(len(source)):
        seen += source[n]
    for n in numba.prange(len(target)):
        target[n] = seen


class Cpu:
    backend, scale, floats, peers = "cpu", 1, ("float32",), peers.ON_CPU

    def random(self, shape, dtype):
        rng = np.random.default_rng(sum(shape))
        if "int" in dtype:
            return rng.integers(0, np.iinfo(dtype).max, shape, dtype)
        return rng.standard_normal(shape, dtype)

    def difference(self, a, b):
        return abs(np.subtract(npl.to_numpy(a), npl.to_numpy(b), dtype="f4")).max()

    def times(self, calls, pause=0.05):
        return interleaved(calls, self.wait, pause=pause)

    def wait(self, result):
        pass

    def seconds(self, call):
        return self.times({"": call})[""]

    def floor(self, read, written):
        """A call that reads some bytes and writes others, on all cores, with no page fault."""
        source, target = np.ones(read // 8, np.uint64), np.ones(written // 8, np.uint64)
        return lambda: _read_and_write(source, target), 1


def _on_cpu(row, *arrays):
    return rows.ours(row, *(None if array is None else npl.to_numpy(array) for array in arrays))


class Sycl(Cpu):
    backend, peers = "sycl", {"CPU back end": _on_cpu}

    def random(self, shape, dtype):
        return npl.to_device(super().random(shape, dtype), "sycl")

    def wait(self, result):
        npl.Queue("sycl").wait()


class Cuda(Cpu):
    backend, scale, floats, peers = "cuda", 16, ("float32", "float16"), peers.ON_CUDA

    def __init__(self):
        import torch

        self.torch = torch

    def random(self, shape, dtype):
        kind = getattr(self.torch, dtype)
        if "int" in dtype:
            return self.torch.randint(
                0,
                256,
                (*shape[:-1], shape[-1] * kind.itemsize),
                dtype=self.torch.uint8,
                device="cuda",
            ).view(kind)
        return self.torch.randn(shape, dtype=kind, device="cuda")

    def difference(self, a, b):
        b = self.torch.from_dlpack(b)
        b = b if a.shape == b.shape else rows.transposed(b)  # JAX has no Fortran order
        return (a.float() - b.float()).abs().max().item()

    def times(self, calls, pause=0):
        return interleaved(calls, self.wait, burst=5, budget=0)

    def wait(self, result):
        getattr(result, "block_until_ready", self.torch.cuda.synchronize)()

    def floor(self, read, written):
        """A large copy, and the share of its bytes that these are."""
        source = self.torch.ones(1 << 28, device="cuda")
        return source.clone, (read + written) / (2 * source.nbytes)


MACHINES = {"cpu": Cpu, "sycl": Sycl, "cuda": Cuda}
