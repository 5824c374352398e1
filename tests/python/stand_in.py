"""The stand-in device of tests/device. Import this before the process's first backward pass."""

import contextlib
import types
from pathlib import Path

import torch

_FOLDER = Path(__file__).parents[1] / "device"
if (_FOLDER / "libstand_in.so").exists():
    torch.ops.load_library(_FOLDER / "libstand_in.so")
else:
    from torch.utils import cpp_extension

    cpp_extension.load(
        "stand_in", [_FOLDER / "stand_in.cc"], ["-std=c++20", "-O1"], is_python_module=False
    )

_ops = torch.ops.stand_in
torch.utils.rename_privateuse1_backend("standin")
HAS_GRAPHS = _ops.register_graphs()
_module = types.ModuleType("torch.standin")
vars(_module).update(
    is_available=lambda: True,
    is_initialized=lambda: True,
    _initialized=True,
    _is_in_bad_fork=lambda: False,
    device_count=lambda: 1,
    current_device=lambda: 0,
    device=lambda index: contextlib.nullcontext(),
    get_amp_supported_dtype=lambda: [torch.bfloat16, torch.float16],
    get_rng_state=lambda device=None: _ops.random_state(),
    set_rng_state=lambda state, device=None: _ops.set_random_state(state),
    manual_seed_all=lambda seed: _ops.set_random_state(
        torch.Generator().manual_seed(seed).get_state()
    ),
)
torch._register_device_module("standin", _module)
DEVICE = torch.device("standin", 0)


@contextlib.contextmanager
def logged():
    """Afterwards it has the names of the block's `kernels`, and of its `reads` by the host."""
    log = types.SimpleNamespace()
    _ops.take_log()
    yield log
    log.kernels, log.reads = _ops.take_log()


@contextlib.contextmanager
def cudas_poisson():
    """Poisson draws use the generator as CUDA's do, and so no longer agree with the CPU's."""
    _ops.use_cudas_poisson(True)
    try:
        yield
    finally:
        _ops.use_cudas_poisson(False)
