"""All that the Python package takes from torch's private behaviour.

tests/python/test_torch_internals.py checks each assumption against torch itself.
"""

import contextlib
import functools
import importlib
import math
import multiprocessing.context
import sys
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any, NamedTuple

import torch
from torch.utils import _pytree

TensorMap = Callable[[torch.Tensor], torch.Tensor]

# torch has no public walk over the containers that are registered with it.
TreeSpec = _pytree.TreeSpec
tree_flatten = _pytree.tree_flatten
tree_flatten_with_path = _pytree.tree_flatten_with_path
tree_unflatten = _pytree.tree_unflatten
tree_leaves = _pytree.tree_leaves
tree_map = _pytree.tree_map
tree_map_only = _pytree.tree_map_only

# With this as its `__torch_function__`, a subclass's operators go straight to the dispatcher.
NO_TORCH_FUNCTION: Any = torch._C._disabled_torch_function_impl

# The code that reads `__torch_function__` when autograd's two entry points are called.
AUTOGRAD_OVERRIDE_READERS = (
    torch.autograd.grad.__code__,
    torch.autograd.backward.__code__,
    torch.overrides.handle_torch_function.__code__,
    torch.overrides._get_overloaded_args.__code__,
)

# Argument checks in torch's Python code that test a tensor's truth, and whether each asks that all
# elements hold or that any fails.
ARGUMENT_CHECKS: dict[tuple[str, str], TensorMap] = {
    ("torch.distributions.constraints", "_PositiveDefinite.check"): torch.all,
    ("torch.distributions.constraints", "_PositiveSemidefinite.check"): torch.all,
    ("torch.distributions.continuous_bernoulli", "ContinuousBernoulli.__init__"): torch.all,
    ("torch.distributions.geometric", "Geometric.__init__"): torch.all,
    ("torch.distributions.kl", "_kl_binomial_binomial"): torch.any,
    ("torch.distributions.wishart", "Wishart.__init__"): torch.any,
    ("torch.distributions.wishart", "_mvdigamma"): torch.all,
    ("torch.nn.functional", "gaussian_nll_loss"): torch.any,
    # Hugging Face leaves out a mask that hides nothing, which is right if it does in every sample.
    **{
        (f"transformers.{module}", function): torch.all
        for module, function in (
            ("masking_utils", "_ignore_bidirectional_mask_sdpa"),
            ("masking_utils", "_ignore_causal_mask_sdpa"),
            ("masking_utils", "create_recurrent_attention_mask"),
            ("masking_utils", "find_packed_sequence_indices"),
            ("masking_utils", "sdpa_mask"),
            ("modeling_attn_mask_utils", "AttentionMaskConverter._ignore_causal_mask_sdpa"),
            ("modeling_attn_mask_utils", "_prepare_4d_attention_mask_for_sdpa"),
        )
    },
}


def calling_argument_check() -> TensorMap | None:
    """Call it directly from `__bool__`: the reduction, if one of the checks above is asking."""
    asker = sys._getframe(1).f_back
    if asker is None:
        return None
    return ARGUMENT_CHECKS.get((asker.f_globals.get("__name__", ""), asker.f_code.co_qualname))


def is_flattening_weights() -> bool:
    """Call it directly from `is_cuda`: whether an RNN asks, so as to move its weights for cuDNN."""
    asker = sys._getframe(1).f_back
    return asker is not None and asker.f_code is torch.nn.RNNBase.flatten_parameters.__code__


# These pass their parameters straight to a sampler with a density, or leave the drawing to a part.
_DIRECT_SAMPLERS = {
    getattr(torch.distributions, name).sample.__code__
    for name in (
        "Bernoulli",
        "Binomial",
        "Categorical",
        "Independent",
        "MixtureSameFamily",
        "Multinomial",
        "Normal",
        "OneHotCategorical",
        "Poisson",
    )
}


def calling_sampler(
    frame: FrameType | None,
) -> tuple[Any, Callable[[], torch.Tensor] | None] | None:
    """The outermost of torch's other `sample` methods that led here: its object, and that call.

    If there is none, the object of the outermost `rsample`.
    """
    found = pathwise = None
    while frame is not None:
        module, code = frame.f_globals.get("__name__", ""), frame.f_code
        if not module.startswith("torch.") and code.co_name not in ("sample", "rsample"):
            break
        if module.startswith("torch.distributions."):
            if code.co_name == "sample" and code not in _DIRECT_SAMPLERS:
                found = frame
            elif code.co_name == "rsample":
                pathwise = frame
        frame = frame.f_back
    if found is None:
        return None if pathwise is None else (pathwise.f_locals["self"], None)
    code = found.f_code
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    arguments = {name: found.f_locals[name] for name in names}
    owner = arguments.pop(names[0])
    method = found.f_globals[code.co_qualname.partition(".")[0]].sample
    return owner, functools.partial(method, owner, **arguments)


def in_reentrant_checkpoint() -> bool:
    """Whether the autograd engine is running such a checkpoint's backward on this thread."""
    node = torch._C._current_autograd_node()
    return node is not None and node.name() == "CheckpointFunctionBackward"


def is_checkpoint_hook(unpack: Any) -> bool:
    """Whether this hook on saved tensors is a checkpoint's, in its first run or its second."""
    checkpoints = sys.modules.get("torch.utils.checkpoint")
    code = getattr(unpack, "__code__", None)
    return checkpoints is not None and any(
        constant is code
        for kind in (checkpoints._checkpoint_hook, checkpoints._recomputation_hook)
        for constant in kind.__init__.__code__.co_consts
        if code is not None
    )


def is_static_sink(node: Any) -> bool:
    """Whether this node of DistributedDataParallel's ends the step after any pass through it."""
    module = node.ddp_weakref()
    return module is not None and bool(module.static_graph)


class ShardedModule(NamedTuple):
    device: torch.device
    # The hook that FSDP2 puts on the module's results. It gathers the weights again, and has their
    # gradients reduced as the backward pass ends.
    before_backward: TensorMap


def sharded_modules_on_the_stack() -> list[ShardedModule]:
    """Those under `fully_shard` that are being called, from the outermost in."""
    kind = getattr(sys.modules["torch.distributed.fsdp"], "FSDPModule", ())
    found: list[ShardedModule] = []
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        if frame.f_code is torch.nn.Module._call_impl.__code__:
            module = frame.f_locals["self"]
            if isinstance(module, kind):
                state = module._get_fsdp_state()
                found.insert(0, ShardedModule(state._device, state._pre_backward))
        frame = frame.f_back
    return found


def take_storage_from(subclass: Any, plain: TensorMap) -> None:
    """Makes `share_memory_`, `is_shared` and DataLoader's workers use `plain(tensor)`'s storage."""
    subclass._typed_storage = lambda tensor: plain(tensor)._typed_storage()


def keep_for_new_process(tensor: torch.Tensor) -> None:
    """A tensor that is pickled for a process to be spawned must live until that has started."""
    if (launcher := multiprocessing.context.get_spawning_popen()) is not None:
        vars(launcher).setdefault("aleator_tensors", []).append(tensor)


def given_chances(distribution: Any, plain: TensorMap) -> dict[str, torch.Tensor]:
    """Whichever of `probs` and `logits` it was made from, by name."""
    holder = getattr(distribution, "base_dist", distribution)
    held = vars(getattr(holder, "_categorical", holder))
    forms = [key for key in held if key in ("probs", "logits")]
    # One was computed from the other, and so stands later, unless `expand` has copied them both.
    bases = {form: plain(held[form])._base for form in forms} if len(forms) == 2 else {}
    probs, logits = bases.get("probs"), bases.get("logits")
    if probs is not None and logits is not None:
        if probs.requires_grad or logits.requires_grad:
            forms.sort(key=lambda form: _age(bases[form]))
        elif (logits.abs() > 1e-3 - math.log(torch.finfo(probs.dtype).eps)).any():
            # torch clamps probabilities before it takes their logits, so these were given.
            forms = ["logits"]
    return {forms[0]: held[forms[0]]}


def _age(tensor: Any) -> float:
    """Less for what was computed earlier with a gradient."""
    if not tensor.requires_grad:
        return math.inf
    node: Any = tensor.grad_fn
    return -1 if node is None else float(node._sequence_nr())


def is_inverse(transform: object) -> bool:
    return type(transform) is torch.distributions.transforms._InverseTransform


def validates_arguments(distribution: torch.distributions.Distribution) -> bool:
    return distribution._validate_args


def held_by(holder: object) -> list[object]:
    """The direct contents of a distribution, transform, constraint or module."""
    # What a transform has cached, as torch's and Pyro's do, belongs to an earlier draw.
    is_transform = isinstance(holder, torch.distributions.Transform)
    return [
        v for name, v in vars(holder).items() if not (is_transform and name.startswith("_cache"))
    ]


def may_need_its_cache(part: object) -> bool:
    """Whether it is a transform that remembers its input, and may have no other inverse."""
    if not isinstance(part, torch.distributions.Transform):
        return False
    return part._cache_size == 1 and type(part).__module__ != "torch.distributions.transforms"


def caches_history(transform: Any) -> bool:
    return any(t is not None and t.grad_fn is not None for t in transform._cached_x_y)


def place_parameter(
    module: torch.nn.Module, path: str, tensor: torch.Tensor
) -> tuple[torch.nn.Module, str]:
    """Makes this very tensor a parameter, past torch's checks on names. Returns where it is."""
    *folders, leaf = path.split(".")
    for folder in folders:
        module = module._modules.setdefault(folder, torch.nn.Module())  # type: ignore[assignment]
    tensor.__class__ = torch.nn.Parameter
    module._parameters[leaf] = tensor  # type: ignore[assignment]
    return module, leaf


def own_parameter(module: torch.nn.Module, name: str) -> torch.Tensor | None:
    """Unlike `get_parameter`, finds one that an attribute of the same name hides."""
    return module._parameters.get(name)


def replace_conversions(subclass: Any, action: Callable[[Any, TensorMap], None]) -> None:
    """Makes `to`, `double` and their kind run `action(module, convert)` and change nothing."""

    def apply(module: torch.nn.Module, fn: TensorMap, recurse: bool = True) -> torch.nn.Module:
        action(module, fn)
        return module

    subclass._apply = apply


class LazyModule(torch.nn.Module):
    """A module with no parameters or children, which sets itself up when it is first used as one.

    `Module.__init__` takes longer than a whole small step.
    """

    __setattr__ = object.__setattr__  # type: ignore[assignment]
    __delattr__ = object.__delattr__  # type: ignore[assignment, unused-ignore]

    def __getattr__(self, name: str) -> Any:
        if name not in MODULE_FIELDS:
            raise AttributeError(f"'{type(self).__name__}' object has no attribute '{name}'")
        for field, value in vars(torch.nn.Module()).items():
            vars(self).setdefault(field, value)
        return vars(self)[name]

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        destination.update({prefix + key: value for key, value in self._entries().items()})

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *rest: Any) -> None:
        own = {
            key.removeprefix(prefix): t for key, t in state_dict.items() if key.startswith(prefix)
        }
        try:
            self._take_entries(own)
        except RuntimeError as error:
            rest[-1].append(f"{prefix.rstrip('.')}: {error}")

    def _apply(self, fn: TensorMap, recurse: bool = True) -> Any:
        self._convert(fn)
        return self

    def _entries(self) -> dict[str, torch.Tensor]:
        raise NotImplementedError

    def _take_entries(self, entries: dict[str, torch.Tensor]) -> None:
        raise NotImplementedError

    def _convert(self, convert: TensorMap) -> None:
        raise NotImplementedError


MODULE_FIELDS = frozenset(vars(torch.nn.Module()))


def convert_module(module: torch.nn.Module, convert: TensorMap) -> None:
    module._apply(convert)


_Parallel = torch.nn.parallel.DistributedDataParallel
# All that it does around its module's forward pass: it broadcasts buffers, and readies the hooks
# that average gradients.
PARALLEL_CODE = (_Parallel._pre_forward.__code__, _Parallel._post_forward.__code__)


# It counts the handles of hooks, only to tell them apart.
NEW_HOOK_CODE = torch.utils.hooks.RemovableHandle.__init__.__code__


def is_plain_parallel(module: Any) -> bool:
    """Whether `PARALLEL_CODE` has no use for the module's arguments and results."""
    return not (module.find_unused_parameters or module.static_graph or module._join_config.enable)


def pass_through_parallel(module: Any) -> None:
    module._pre_forward(None)
    module._post_forward(None)


def skip_next_broadcast(module: Any) -> None:
    module.require_forward_param_sync = False


def is_compilers(namespace: dict[str, Any]) -> bool:
    """Whether these globals are torch.compile's, whose counters change no result."""
    return str(namespace.get("__name__")).startswith("torch._dynamo.")


def name_of_key(key: Any) -> str:
    """Of one entry in a path from `tree_flatten_with_path`."""
    return str(next(getattr(key, field) for field in ("key", "idx", "name") if hasattr(key, field)))


def has_emptied_hook(leaf: torch.Tensor) -> bool:
    """Autograd keeps one hook for all of Python's, even once they are removed."""
    return leaf._backward_hooks is not None and not leaf._backward_hooks


def function_modes() -> list[Any]:
    """The class and the attributes of each torch function mode, such as a default device's."""
    stack = torch.overrides._get_current_function_mode_stack()
    return [(type(mode), list(vars(mode).items())) for mode in stack]


class _WithoutTorchCompile:
    """Makes compiled functions run their operators. That holds for all threads, so it counts."""

    def __init__(self) -> None:
        self._lock, self._users, self._stance = threading.Lock(), 0, contextlib.ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            self._users += 1
            # Importing the compiler takes seconds.
            if self._users == 1 and "torch._dynamo" in sys.modules:
                self._stance.enter_context(torch.compiler.set_stance("force_eager"))

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._users -= 1
            if self._users == 0:
                self._stance.close()


without_torch_compile = _WithoutTorchCompile()


without_autocast = torch._C._DisableAutocast


def compile_with_inductor(module: torch.fx.GraphModule, inputs: list[torch.Tensor]) -> Any:
    """Its random calls stay torch's own, in their order."""
    inductor = importlib.import_module("torch._inductor")
    return inductor.compile(module, inputs, {"fallback_random": True})


def keep_out_of_torch_compile(subclass: type) -> None:
    """Makes the compiler leave calls on the subclass uncompiled.

    Call it from `untyped_storage`, which the compiler asks for as it first meets such a tensor.
    Telling it any sooner would mean importing it.
    """
    dynamo: Any = sys.modules.get("torch._dynamo")
    if dynamo is None or subclass in dynamo.config.nontraceable_tensor_subclasses:
        return
    dynamo.config.nontraceable_tensor_subclasses.add(subclass)
    if torch._guards.TracingContext.try_get() is not None:
        raise dynamo.exc.RestartAnalysis(restart_reason="a tracked tensor")
