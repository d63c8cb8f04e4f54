"""A traced kernel through llvmlite's SPIR-V target. Runs only in the compiler's process."""

from __future__ import annotations

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

from llvmlite import binding

from .target import BODY

TRIPLE = "spirv64-unknown-unknown"


def to_spirv(text: str) -> tuple[str, bytes]:
    # LLVM's SPIR-V target keeps labels from one module to the next, and then repeats their ids.
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as fresh:
        return BODY, fresh.submit(_emit, text).result()


def _emit(text: str) -> bytes:
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    machine = binding.Target.from_triple(TRIPLE).create_target_machine(opt=0, codemodel="default")
    module = binding.parse_assembly(text.replace("define spir_func", "define spir_kernel"))
    module.triple, module.data_layout = TRIPLE, str(machine.target_data)
    module.verify()
    # The driver optimizes. Passes here would only make types that SPIR-V lacks.
    return bytes(machine.emit_object(module))
