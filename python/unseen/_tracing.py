"""Watches one pass through a module, so that the library can find its layers."""

import contextlib
import dataclasses
import hashlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch import nn

SPECIAL_TOKENS = {
    *("cls_token", "class_token", "class_embedding"),
    *("dist_token", "distillation_token", "reg_token", "register_tokens"),
}


@dataclasses.dataclass
class Call:
    """As in models/layer_finder.h."""

    name: str = ""
    kind: str = ""
    shape: tuple[int, ...] = ()
    checksum: str = ""
    cost_before: int = 0
    cost_after: int = 0
    depth: int = 0
    is_item: bool = False


@dataclasses.dataclass
class Trace:
    """As in models/layer_finder.h, and then what a pass needs to read the embedding and the logits."""

    calls: list[Call]
    before_head: int
    embedding: Call
    special_tokens: int
    is_channels_last: bool
    outputs: int = 0
    head: nn.Module | None = None
    ends_in_softmax: bool = False


def first_tensor(output: Any) -> torch.Tensor | None:
    if isinstance(output, torch.Tensor):
        return output if output.is_floating_point() else None
    if isinstance(output, Mapping):
        output = [output.get("logits"), *output.values()]
    tensors = map(first_tensor, output) if isinstance(output, list | tuple) else ()
    return next((tensor for tensor in tensors if tensor is not None), None)


@contextlib.contextmanager
def hooks() -> Iterator[Callable[[Any], object]]:
    """Gives a function that takes a hook's handle. The hooks are removed at the end."""
    with contextlib.ExitStack() as stack:
        yield lambda handle: stack.callback(handle.remove)


def _described(value: torch.Tensor | None, **fields: Any) -> Call:
    if value is None:
        return Call(**fields)
    digest = hashlib.sha256(value.detach().float().cpu().contiguous().numpy()).hexdigest()
    return Call(shape=tuple(value.shape), checksum=digest, **fields)


class _CostCounter(torch.overrides.TorchFunctionMode):
    """Counts the multiply-adds of the usual products."""

    total = 0

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        name = getattr(function, "__name__", "")
        given = [value for value in (*args, *(kwargs or {}).values()) if isinstance(value, torch.Tensor)]
        if name in ("linear", "conv1d", "conv2d", "conv3d"):
            self.total += result.numel() * given[1][0].numel()
        elif name in ("matmul", "__matmul__", "mm", "bmm"):
            self.total += result.numel() * given[0].shape[-1]
        elif name == "scaled_dot_product_attention":
            self.total += (given[0].numel() + result.numel()) * given[1].shape[-2]
        elif name == "multi_head_attention_forward":
            self.total += given[0].numel() * (4 * given[0].shape[-1] + 2 * len(given[1]))
        return result


def trace_pass(module: nn.Module, forward: Callable[[], Any]) -> Trace:
    calls: list[Call] = []
    started: list[int] = []
    counter = _CostCounter()
    parts = {name: part for name, part in module.named_modules() if not isinstance(part, torch.jit.ScriptModule)}
    last_linear: list[Any] = []

    def watch(name: str, part: nn.Module) -> Iterator[Any]:
        def end(_: nn.Module, inputs: tuple[Any, ...], output: Any) -> None:
            value = first_tensor(output)
            if isinstance(part, nn.Linear) and inputs and value is not None:
                last_linear[:] = (
                    part,
                    _described(inputs[0], cost_after=started[-1]),
                    value.clone(),
                    len(calls),
                    counter.total,
                )
            call = _described(value, name=name, kind=type(part).__name__, cost_after=counter.total)
            call.cost_before, call.depth = started.pop(), len(started)
            call.is_item = isinstance(parts.get(name.rpartition(".")[0]), nn.Sequential | nn.ModuleList)
            if name:
                calls.append(call)

        yield part.register_forward_pre_hook(lambda *_: started.append(counter.total))
        yield part.register_forward_hook(end)

    with hooks() as keep:
        for name, part in parts.items():
            for handle in watch(name, part):
                keep(handle)
        with counter:
            whole = forward()
    output = first_tensor(whole)

    final = _described(output, cost_after=counter.total)
    makers = [index for index, call in enumerate(calls) if call.checksum == final.checksum]
    if makers:  # What a module computes after its output, such as an untrained pooler, is no layer.
        final.cost_after = calls[makers[0]].cost_after
    trace = Trace(
        calls,
        before_head=makers[0] + 1 if makers else len(calls),
        embedding=final if len(final.shape) == 2 else dataclasses.replace(final, shape=()),
        special_tokens=sum(
            weight.numel() // weight.shape[-1]
            for name, weight in module.named_parameters()
            if name.rpartition(".")[2] in SPECIAL_TOKENS
        ),
        is_channels_last="NHWC" in str(getattr(module, "output_fmt", "")),
    )
    if output is None or output.ndim != 2:
        return trace
    if last_linear and last_linear[2].shape == output.shape and last_linear[4] == counter.total:
        head, embedding, logits, position, _ = last_linear
        if sum(parts[call.name] is head for call in calls) == 1:
            trace.head, trace.embedding, trace.before_head, trace.outputs = head, embedding, position, output.shape[1]
            trace.ends_in_softmax = torch.allclose(output, logits.softmax(1))
    elif hasattr(whole, "logits") or getattr(module, "num_classes", None) == output.shape[1]:
        trace.embedding, trace.outputs = dataclasses.replace(final, shape=()), output.shape[1]
    return trace
