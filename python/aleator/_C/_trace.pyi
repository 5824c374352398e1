import enum
from typing import Any, ClassVar

import torch
from torch import Tensor

from aleator._C._private import _NoConstructor

class CallKind(enum.Enum):
    """What a traced call is.

    It is a torch `operator`, a `function` of Aleator's such as `wrap`, a graph's `draw`, or a
    graph's `cost`.
    """

    __pybind11_native_enum__: ClassVar[object]
    operator = 0
    function = 1
    draw = 2
    cost = 3

class TracedTensor(_NoConstructor):
    """A tensor, as one call of a `Trace` met it."""
    @property
    def id(self) -> int:
        """A number that is the same wherever the trace meets this tensor."""
    @property
    def writer(self) -> int | None:
        """The `index` of the last earlier call that wrote to its memory, or None.

        A write through any alias counts.
        """
    @property
    def shape(self) -> torch.Size:
        """The tensor's shape; that of one sample, if it has plates."""
    @property
    def dtype(self) -> torch.dtype:
        """The tensor's dtype."""
    @property
    def device(self) -> torch.device:
        """The tensor's device."""
    @property
    def requires_grad(self) -> bool:
        """Whether the tensor required grad."""
    @property
    def wrappers(self) -> list[str]:
        """The names of the tensor's wrapper types, outermost first."""
    @property
    def properties(self) -> dict[str, list[str]]:
        """What the wrapper types say about the tensor, by the name of each property."""
    @property
    def plates(self) -> list[str]:
        """The name and size of each of the tensor's plates, as in `"data (100)"`."""
    @property
    def tags(self) -> list[str]:
        """The labels and the names of the draws that the tensor depended on."""
    @property
    def value(self) -> Tensor | None:
        """With `keep_tensors`, a plain, detached copy of what it held; otherwise None."""

class TracedArgument(_NoConstructor):
    """An argument or a result of a `TracedCall`."""
    @property
    def name(self) -> str:
        """The name in the operator's schema. A result may have none."""
    @property
    def text(self) -> str:
        """The value as a listing shows it."""
    @property
    def value(self) -> Any:
        """The value, or None if it holds tensors. A dtype is a number here, so see `text`."""
    @property
    def tensors(self) -> list[TracedTensor]:
        """The tensors that the value holds."""
    @property
    def is_default(self) -> bool:
        """Whether the value equals the schema's default."""

class TracedCall(_NoConstructor):
    """One call, as a `Trace` recorded it.

    Each of Aleator's own functions is one call, such as `aleator::wrap`, without the operators
    inside it.
    """
    @property
    def name(self) -> str:
        """The qualified name of the operator or function, without its overload."""
    @property
    def overload(self) -> str:
        """The name of the operator's overload, such as `"Tensor"`; it may be empty."""
    @property
    def index(self) -> int:
        """The call's place, from 0, in the order that calls returned, kept or not."""
    @property
    def start(self) -> float:
        """When the call began, in seconds since the trace was made."""
    @property
    def duration(self) -> float:
        """How long the call took, in seconds. On a GPU, this is only its launch."""
    @property
    def thread(self) -> int:
        """0 for the thread that made the trace; others count up in the order that they joined."""
    @property
    def kind(self) -> CallKind:
        """Whether the call is an operator, a function of Aleator's, a draw or a cost."""
    @property
    def in_backward(self) -> bool:
        """Whether a backward pass made the call."""
    @property
    def failed(self) -> bool:
        """Whether the call raised."""
    @property
    def module(self) -> str | None:
        """The innermost module that the call was made in, or else that of its first parameter.

        The outermost module is named by its class, and those within it by their paths, as in
        `"Net.encoder.0"`. A second of one class is `"Net#2"`. In a backward pass, it is the module
        of the forward call.
        """
    @property
    def parameters(self) -> list[str]:
        """The names of the modules' parameters among the arguments, views of them included."""
    @property
    def line(self) -> str | None:
        """The innermost line that is neither torch's nor Aleator's, as its file and number."""
    @property
    def forward(self) -> TracedCall | None:
        """For a call of a backward pass, the call that it differentiates, kept or not.

        It is None if the trace did not see that call, and for a custom Function or a leaf.
        """
    @property
    def flops(self) -> int:
        """The work for all its samples, as torch's `FlopCounterMode` counts it.

        That is 2 for each multiplication and addition in a matrix product, a convolution or a
        device's fused attention, and nothing for any other operator.
        """
    @property
    def bytes(self) -> int:
        """The size of its arguments and results, with all their samples; 0 for a view."""
    @property
    def peak_bytes(self) -> int:
        """The most CPU memory that tensors held during the call.

        Only what its thread allocated since it entered the trace counts.
        """
    @property
    def arguments(self) -> list[TracedArgument]:
        """The arguments, as they were before the call."""
    @property
    def results(self) -> list[TracedArgument]:
        """The results."""
    @property
    def inputs(self) -> list[TracedTensor]:
        """The tensors among the arguments."""
    @property
    def outputs(self) -> list[TracedTensor]:
        """The tensors among the results."""
    @property
    def scopes(self) -> list[str]:
        """The name of each `NamedScope` around the call, outermost first.

        In a backward pass, the last is that of autograd's node.
        """

class Verdict(_NoConstructor):
    """What `verify` or `CompiledStep.verify` found. It is true if the two runs agree."""
    @property
    def agree(self) -> bool:
        """Whether the two runs agree."""
    @property
    def call(self) -> int | None:
        """The first call that differs, counting from 0; or None if no one call does."""
    @property
    def name(self) -> str:
        """The first function's operator at that call, or empty."""
    @property
    def message(self) -> str:
        """What differs, in words."""
    def __bool__(self) -> bool: ...
