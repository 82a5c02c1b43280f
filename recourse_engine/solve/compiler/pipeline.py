"""A short way through numba and LLVM, for kernels that use only scalars, records and arrays.

numba optimises and assembles each function along with all that it calls, twice. Here LLVM sees the
kernels once, together. This leans on numba's internals, so pyproject.toml holds numba to the
versions that were tested.
"""

import gc
from typing import Any

import llvmlite.binding as llvm
from numba.core import compiler, typed_passes, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_machinery import PassManager, register_pass

from recourse_engine.solve.compiler.lowering import DirectLowering


@register_pass(mutates_CFG=True, analysis_only=False)
class _Inference(typed_passes.NopythonTypeInference):
    """Lets a kernel return a slice. The caller of the entry keeps every array alive."""

    _name = "kernel_inference"

    def run_pass(self, state: Any) -> bool:
        target, state.targetctx = state.targetctx, state.targetctx.subtarget(enable_nrt=True)
        super().run_pass(state)
        state.targetctx = target
        return True


PASSES = (
    untyped_passes.TranslateByteCode,
    untyped_passes.FixupArgs,
    untyped_passes.IRProcessing,
    untyped_passes.DeadBranchPrune,
    untyped_passes.GenericRewrites,
    untyped_passes.ReconstructSSA,
    _Inference,
    typed_passes.PreLowerStripPhis,
    typed_passes.IRLegalization,
    typed_passes.AnnotateTypes,
    DirectLowering,
    typed_passes.NoPythonBackend,
)


class _NeverRun:
    def set_env(self, name: str, environment: Any) -> None:
        """Only code that runs has an address at which to keep this."""


class _Unoptimised(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout


class _OnlyLinked(_Unoptimised):
    """Holds a kernel's code until the entry that calls it is compiled."""

    def finalize(self) -> None:
        self._finalized = True

    @property
    def codegen(self) -> Any:
        return _NeverRun() if self._finalized else self._codegen


class _Whole(_Unoptimised):
    def finalize(self) -> None:
        own = {
            function.name
            for function in self._final_module.functions
            if not function.is_declaration
        }
        waiting, linked = [*self._linking_libraries], set()
        while waiting:
            if (library := waiting.pop()) not in linked:
                linked.add(library)
                self._final_module.link_in(library._get_module_for_linking(), preserve=True)
                waiting += library._linking_libraries if isinstance(library, _OnlyLinked) else []
        for function in self._final_module.functions:
            if not function.is_declaration and function.name not in own:
                function.linkage = "internal"
        options = llvm.create_pipeline_tuning_options(speed_level=2)
        options.loop_vectorization, options.loop_unrolling, options.loop_interleaving = (
            False,
            False,
            False,
        )
        builder = llvm.create_pass_builder(self._codegen._tm, options)
        builder.getModulePassManager().run(self._final_module, builder)
        self._finalize_final_module()


class KernelCompiler(compiler.CompilerBase):
    """For a function that only other kernels call."""

    library: type[JITCodeLibrary] = _OnlyLinked

    def __init__(self, typing: Any, target: Any, _: Any, *rest: Any) -> None:
        library = self.library(target.codegen(), "kernel")
        if self.library is _Whole:
            library.enable_object_caching()
        super().__init__(typing, target, library, *rest)

    def define_pipelines(self) -> list[Any]:
        manager = PassManager("kernel")
        for each in PASSES:
            manager.add_pass(each, each.name())
        manager.finalize()
        return [manager]


class EntryCompiler(KernelCompiler):
    library = _Whole

    def compile_extra(self, function: Any) -> Any:
        """numba makes millions of objects that all live on, so the collector would only look."""
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            if was_enabled:
                gc.enable()
