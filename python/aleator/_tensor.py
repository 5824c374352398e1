"""The Python class of tracked tensors: the few Tensor methods that bypass the dispatcher."""

import copy
from collections.abc import Callable
from typing import Any, NoReturn

import torch
from torch.utils.hooks import RemovableHandle

from aleator import _C, _torch_internals
from aleator._autograd import TORCH_FUNCTION


class TrackedTensor(torch.Tensor):
    """A tensor with plates and tags. Make one with `wrap`, `independent`, `tag` or a `Graph`.

    Its shape is that of one sample. An operator gives, for each index of the plates, what it would
    give on that sample alone, or else raises. The result depends on all that the arguments depend
    on.

    Reading the value, by `item`, `bool`, `float`, `tolist` or `numpy`, raises a `RuntimeError` if
    there are plates. Without plates it is control flow, so every later draw and cost of the graph
    depends on the value. To log a value, use `average`.

    Writing a tracked value into a plain tensor raises, so write `total = total + cost`. Pickling,
    `data_ptr` and setting `.data` raise too: use `unwrap`. `backward` raises if the value has
    plates or depends on a sampled draw: use the graph's.
    """

    __module__ = "aleator"
    __torch_function__ = TORCH_FUNCTION

    def __repr__(self, *, tensor_contents: Any = None) -> str:  # type: ignore[override]
        samples = repr(_C.unwrap(self)).replace("\n", "\n" + " " * len("tracked("))
        return f"tracked({samples}, plates={_C.plates(self)}, tags={_C.tags(self)})"

    def __format__(self, format_spec: str) -> str:
        if not format_spec:
            return repr(self)
        _refuse_plates(self, "format")
        return format(_C.unwrap(self), format_spec)

    def __bool__(self) -> bool:
        # Known checks and short cuts are answered for all samples at once, and add no dependence.
        if over_samples := _torch_internals.calling_argument_check():
            return bool(over_samples(_C.peek(self)))
        return bool(_read(self, "bool"))

    # `torch.tensor([z, z])` calls these with Aleator's dispatch key switched off.

    def __float__(self) -> float:
        return float(_read(self, "float"))

    def __int__(self) -> int:
        return int(_read(self, "int"))

    def __index__(self) -> int:
        return _read(self, "int").__index__()

    def __complex__(self) -> complex:
        return complex(_read(self, "complex"))

    def __setitem__(self, index: Any, value: Any) -> None:
        parts = index if type(index) is tuple else (index,)
        for i, part in enumerate(parts):
            # torch would read a 0-dim mask before it dispatched anything.
            is_mask = type(part) is TrackedTensor and part.dtype is torch.bool
            if is_mask and not part.dim() and _C.plates(part):
                assigned = self.clone()
                assigned[(*parts[:i], True, *parts[i + 1 :])] = value
                self.copy_(torch.where(part.clone(), assigned, self))
                return
        super().__setitem__(index, value)

    def untyped_storage(self) -> torch.UntypedStorage:
        """Is not supported, since a tracked tensor has no memory of its own. Use `unwrap`.

        Raises:
            RuntimeError: Always.
        """
        _torch_internals.keep_out_of_torch_compile(TrackedTensor)
        return super().untyped_storage()

    def tolist(self) -> Any:
        """Returns the values as nested lists, which counts as control flow.

        Raises:
            RuntimeError: If the tensor has plates.
        """
        return _read(self, "tolist").tolist()

    def numpy(self, *, force: bool = False) -> Any:
        """Returns a copy of the values as a NumPy array, which counts as control flow.

        Args:
            force: As for `torch.Tensor.numpy`.

        Raises:
            RuntimeError: If the tensor has plates.
        """
        # A copy, because a later write would reach the array without being read again.
        return _read(self, "numpy").numpy(force=force).copy()

    def __dlpack__(self, *args: Any, **kwargs: Any) -> Any:
        if kwargs.get("copy") is False:
            raise BufferError(
                "__dlpack__: a write to shared memory would escape tracking, so a tracked tensor "
                "is exported as a copy; leave out copy=False, or use aleator.unwrap"
            )
        return _read(self, "__dlpack__").clone().__dlpack__(*args, **kwargs)

    def __deepcopy__(self, memo: dict[int, Any]) -> torch.Tensor:
        return _C.wrap_depending(copy.deepcopy(_C.peek(self), memo), _C.plates(self), [self])

    def __copy__(self) -> torch.Tensor:
        return _C.wrap(self)

    def __reduce_ex__(self, protocol: object) -> NoReturn:
        raise RuntimeError(
            "pickle: plates and tags mean nothing outside this process; save aleator.unwrap(value)"
        )

    @property
    def is_cuda(self) -> bool:  # type: ignore[override]
        """Whether the tensor is on a CUDA device."""
        # An RNN leaves its weights alone if one is not, and these have no pointer to give it.
        return super().is_cuda and not _torch_internals.is_flattening_weights()

    @property
    def is_leaf(self) -> bool:  # type: ignore[override]
        """Whether the plain tensor that holds all the samples is a leaf of autograd."""
        return _C.peek(self).is_leaf

    @property
    def grad(self) -> torch.Tensor | None:
        gradient = _C.peek(self).grad
        return None if gradient is None else _C.wrap_depending(gradient, _C.plates(self), [self])

    @grad.setter
    def grad(self, gradient: torch.Tensor | None) -> None:
        """Each sample's gradient, as a tracked tensor with the same plates; or None."""
        plain = None if gradient is None else _C.peek(gradient, _C.plates(self)).contiguous()
        _C.peek(self).grad = plain

    def register_hook(self, hook: Callable[[torch.Tensor], Any]) -> RemovableHandle:
        """Registers a backward hook, as `torch.Tensor.register_hook` does.

        Args:
            hook: Written for one sample. It is given the gradient as a tracked tensor, and may
                return another.
        """
        plates = _C.plates(self)

        def for_all_samples(gradient: torch.Tensor | None) -> torch.Tensor | None:
            result = hook(gradient if gradient is None else _C.wrap(gradient, plates))  # type: ignore[arg-type]
            return None if result is None else _C.peek(result, plates)

        handle: RemovableHandle = _C.peek(self).register_hook(for_all_samples)
        return handle

    def register_post_accumulate_grad_hook(self, hook: object) -> NoReturn:
        """Is not supported. Register the hook on the result of `unwrap`.

        Args:
            hook: Not used.

        Raises:
            RuntimeError: Always.
        """
        raise RuntimeError(
            "register_post_accumulate_grad_hook: register it on aleator.unwrap(value)"
        )

    def retain_grad(self) -> None:
        """Makes a backward pass fill `grad`, though the tensor is not a leaf."""
        _C.peek(self).retain_grad()

    # These two pick a back end by the tensor's highest dispatch key, which here is Aleator's.

    def new(self, *args: Any, **kwargs: Any) -> Any:
        """As `torch.Tensor.new`. Given a shape, it is `new_empty`; given data, it is plain."""
        made = _C.peek(self).new(*args, **kwargs)
        is_shape = all(isinstance(arg, int | torch.Size) for arg in args)
        return self.new_empty(made.shape, device=made.device) if is_shape else made

    def new_tensor(self, *args: Any, **kwargs: Any) -> torch.Tensor:
        """As `torch.Tensor.new_tensor`. The result does not get this tensor's plates or tags."""
        return _C.peek(self).new_tensor(*args, **kwargs)


def _refuse_plates(tensor: torch.Tensor, operation: str) -> None:
    if _C.has_lanes(tensor):
        raise RuntimeError(
            f"{operation}: there is one value for each sample, which may differ between the lanes "
            "of Coupled; branch with torch.where, end a loop with graph.mask(alive) and "
            "aleator.any_sample(alive), log with aleator.average, or draw with ScoreFunction"
            + _C.plate_table(tensor)
        )
    if plates := _C.plates(tensor):
        raise RuntimeError(
            f"{operation}: there is one value for each sample of {plates}; branch with "
            "torch.where, collect with torch.stack, run the code under aleator.deterministic (or "
            "aleator.stateful, if it has memory), or log with aleator.average or aleator.unwrap"
            + _C.plate_table(tensor)
        )


def _read(tensor: torch.Tensor, operation: str) -> torch.Tensor:
    """The plain value. Like `item()`, it is control flow."""
    _refuse_plates(tensor, operation)
    _C.report_read(tensor, operation)
    return _C.peek(tensor)


_C.set_tracked_class(TrackedTensor)
