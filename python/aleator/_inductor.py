"""Hands a recorded step to torch's own compiler."""

import operator
from collections.abc import Callable
from typing import Any

import torch
import torch.fx

from aleator import _torch_internals

# A name, an overload, arguments, keywords and results. A slot is its number in a tuple.
Call = tuple[str, str, list[Any], dict[str, Any], list[Any]]


def _module_of(
    inputs: list[int], calls: list[Call], outputs: list[int]
) -> tuple[torch.fx.GraphModule, list[Any]]:
    """It returns the outputs, and then the tensor behind each guard; beside it are their values."""
    graph, root = torch.fx.Graph(), torch.nn.Module()
    nodes = {slot: graph.placeholder(f"slot_{slot}") for slot in inputs}
    guards, expected = [], []

    def value_of(operand: Any) -> Any:
        if isinstance(operand, list):
            return [value_of(item) for item in operand]
        if isinstance(operand, torch.Generator):
            setattr(root, name := f"generator_{len(graph.nodes)}", operand)
            return graph.get_attr(name)
        return nodes[operand[0]] if isinstance(operand, tuple) else operand

    def store(result: Any, node: torch.fx.Node) -> None:
        if isinstance(result, tuple):
            nodes[result[0]] = node
        for place, item in enumerate(result if isinstance(result, list) else ()):
            store(item, graph.call_function(operator.getitem, (node, place)))

    for name, overload, arguments, keywords, results in calls:
        if name in ("aten::_local_scalar_dense", "aten::is_nonzero"):
            guards.append(
                graph.call_function(torch.ops.aten.clone.default, (value_of(arguments[0]),))
            )
            expected.append(results[0])
            continue
        if any(isinstance(result, bool | int | float) for result in results):
            raise RuntimeError(f"{name} gives a number, which inductor cannot guard")
        library, _, short = name.partition("::")
        op = getattr(getattr(getattr(torch.ops, library), short), overload or "default")
        given = {keyword: value_of(value) for keyword, value in keywords.items()}
        node = graph.call_function(op, tuple(value_of(arguments)), given)
        store(results[0] if len(results) == 1 else results, node)
    graph.output((*(nodes[slot] for slot in outputs), *guards))
    return torch.fx.GraphModule(root, graph), expected


def executable(
    inputs: list[int],
    constants: dict[int, torch.Tensor],
    calls: list[Call],
    outputs: list[int],
    storages: list[torch.Tensor],
) -> Callable[[], list[torch.Tensor] | None]:
    """A function that gives the outputs, or None if a guard fails. Its first call compiles."""
    tensors = [*storages, *constants.values()]
    compiled: list[Any] = []

    def run() -> list[torch.Tensor] | None:
        with torch.no_grad(), _torch_internals.without_autocast():
            if not compiled:
                module, expected = _module_of([*inputs, *constants], calls, outputs)
                compiled.extend([_torch_internals.compile_with_inductor(module, tensors), expected])
            results = compiled[0](*tensors)
            if [guard.item() for guard in results[len(outputs) :]] != compiled[1]:
                return None
            return [result.clone() for result in results[: len(outputs)]]

    return run
