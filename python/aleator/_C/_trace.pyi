import enum
from typing import Any

import torch
from torch import Tensor

class CallKind(enum.Enum):
    operator = 0
    function = 1
    draw = 2
    cost = 3

class TracedTensor:
    id: int
    writer: int | None
    shape: torch.Size
    dtype: torch.dtype
    device: torch.device
    requires_grad: bool
    wrappers: list[str]
    properties: dict[str, list[str]]
    plates: list[str]
    tags: list[str]
    value: Tensor | None

class TracedArgument:
    name: str
    text: str
    value: Any
    tensors: list[TracedTensor]
    is_default: bool

class TracedCall:
    name: str
    overload: str
    index: int
    start: float
    duration: float
    thread: int
    kind: CallKind
    in_backward: bool
    failed: bool
    arguments: list[TracedArgument]
    results: list[TracedArgument]
    inputs: list[TracedTensor]
    outputs: list[TracedTensor]
    scopes: list[str]

class Verdict:
    agree: bool
    call: int | None
    name: str
    message: str
    def __bool__(self) -> bool: ...
