"""Numba pipelines that optimise a routine once.

By default Numba optimises each function twice with all its callees linked in, and makes machine code for it, at every
level of the call tree. For the PK engine that doubles the first run's wait. Its loops run over a few compartments or
random effects, so unrolling and vectorising them only adds code.
"""

from typing import Any

from llvmlite import binding
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _LinkOnly(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        """The routine that links it does this."""

    def _finalize_final_module(self) -> None:
        """Give the execution engine only the variables, in which Numba stores each function's environment."""
        variables = [str(variable) for variable in self._final_module.global_variables if "NumbaEnv" in variable.name]
        self._codegen._add_module(binding.parse_assembly("\n".join(variables)))
        self._finalized = True


class _ShortLoops(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        tuning = binding.create_pipeline_tuning_options(speed_level=3)
        tuning.loop_vectorization = tuning.loop_unrolling = tuning.loop_interleaving = tuning.slp_vectorization = False
        builder = binding.create_pass_builder(self._codegen._tm, tuning)
        builder.getModulePassManager().run(self._final_module, builder)


class _WithLibrary(Compiler):
    library: type

    def compile_extra(self, function: Any) -> Any:
        self.state.library = self.library(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class KernelPipeline(_WithLibrary):
    library = _LinkOnly


class RoutinePipeline(_WithLibrary):
    library = _ShortLoops
