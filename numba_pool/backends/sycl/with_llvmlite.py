"""A traced kernel through llvmlite's SPIR-V target. Runs only in the compiler's process."""

from __future__ import annotations

from llvmlite import binding

from .target import BODY

TRIPLE = "spirv64-unknown-unknown"
_ENTRY = """
declare spir_func i64 @_Z13get_global_idj(i32)
define spir_kernel void @entry({parameters}) {{
  %item = call spir_func i64 @_Z13get_global_idj(i32 0)
  call spir_func void @{body}(i64 %item, {parameters})
  ret void
}}
"""


def to_spirv(text: str) -> tuple[str, bytes]:
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    machine = binding.Target.from_triple(TRIPLE).create_target_machine(opt=0, codemodel="default")
    arguments = list(binding.parse_assembly(text).get_function(BODY).arguments)[1:]
    parameters = ", ".join(f"{argument.type} %p{n}" for n, argument in enumerate(arguments))
    module = binding.parse_assembly(text + _ENTRY.format(parameters=parameters, body=BODY))
    module.triple, module.data_layout = TRIPLE, str(machine.target_data)
    module.get_function(BODY).linkage = "internal"
    module.verify()
    # The driver optimizes. More passes here would only make types that SPIR-V lacks.
    passes = binding.create_new_module_pass_manager()
    passes.add_always_inliner_pass()
    passes.add_global_dead_code_eliminate_pass()
    passes.add_sroa_pass()
    passes.add_aggressive_dce_pass()
    options = binding.create_pipeline_tuning_options(speed_level=0)
    passes.run(module, binding.create_pass_builder(machine, options))
    return "entry", machine.emit_object(module)
