"""Loading Sionna, after checking that it will not abort the process."""

from types import ModuleType

from cellfix.errors import SetupError, require_extra

_OLDEST_LLVM = 16


def load_sionna() -> ModuleType:
    """The `sionna.rt` module, or an error that says what to install."""
    require_extra("raytrace", "drjit", "mitsuba", "sionna")
    import drjit

    if not drjit.has_backend(drjit.JitBackend.CUDA):
        version = drjit.detail.llvm_version()[0] if drjit.has_backend(drjit.JitBackend.LLVM) else None
        if version is None or version < _OLDEST_LLVM:
            raise SetupError(
                f"ray tracing needs LLVM {_OLDEST_LLVM} or later, and found {version or 'none'}. On Debian or Ubuntu, "
                "run: apt install libllvm19. If it is installed, set DRJIT_LIBLLVM_PATH to its libLLVM file"
            )
    import sionna.rt

    return sionna.rt
