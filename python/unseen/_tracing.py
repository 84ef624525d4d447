"""Watches one pass through a module, so that the library can find its layers."""

import contextlib
import dataclasses
import functools
import hashlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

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
    channel_axis: int = 0
    special_tokens: int = 0


@dataclasses.dataclass
class Trace:
    """As in models/layer_finder.h, and then what a pass needs to read the embedding and the logits."""

    calls: list[Call]
    before_head: int
    embedding: Call
    checksum: str
    outputs: int = 0
    mixes_images: bool = False
    head: nn.Linear | None = None
    reads_logits_at_head: bool = False


def tensors_in(output: Any) -> list[torch.Tensor]:
    if isinstance(output, torch.Tensor):
        return [output] if output.is_floating_point() else []
    if isinstance(output, Mapping):
        output = [output.get("logits"), *output.values()]
    return [tensor for item in output for tensor in tensors_in(item)] if isinstance(output, list | tuple) else []


def main_tensor(output: Any) -> torch.Tensor | None:
    """The first, or of a backbone's list of maps the deepest."""
    tensors = tensors_in(output)
    is_pyramid = all(tensor.ndim == 4 for tensor in tensors) and not hasattr(output, "last_hidden_state")
    return tensors[-1 if is_pyramid else 0] if tensors else None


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


class _Operators(torch.overrides.TorchFunctionMode):
    """Counts the multiply-adds of the usual products, and notes which axis of a map they take for its channels."""

    def __init__(self) -> None:
        super().__init__()
        self.cost = 0
        self.channel_axes: dict[torch.Tensor, int] = {}

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        name = getattr(function, "__name__", "")
        given = [value for value in (*args, *(kwargs or {}).values()) if isinstance(value, torch.Tensor)]
        if name in ("linear", "conv1d", "conv2d", "conv3d"):
            self.cost += result.numel() * given[1][0].numel()
        elif name in ("matmul", "__matmul__", "mm", "bmm"):
            self.cost += result.numel() * given[0].shape[-1]
        elif name == "scaled_dot_product_attention":
            self.cost += (given[0].numel() + result.numel()) * given[1].shape[-2]
        elif name == "multi_head_attention_forward":
            self.cost += given[0].numel() * (4 * given[0].shape[-1] + 2 * len(given[1]))
        axis = 1 if name in ("conv2d", "batch_norm", "group_norm") else 3 if name in ("linear", "layer_norm") else 0
        if axis and result.ndim == 4 and (name != "layer_norm" or given[-1].ndim == 1):
            for tensor in (given[0], result):
                self.channel_axes.setdefault(tensor, axis)
        return result


class _LinearCall(NamedTuple):
    layer: nn.Linear
    read: Call
    output: torch.Tensor
    position: int


class _Watcher:
    def __init__(self, module: nn.Module) -> None:
        self.parts = {
            name: part for name, part in module.named_modules() if not isinstance(part, torch.jit.ScriptModule)
        }
        self.operators = _Operators()
        self.calls: list[Call] = []
        self.outputs: list[torch.Tensor | None] = []
        self.last_linear: _LinearCall | None = None
        self._costs_at_start: list[int] = []

    def begin(self, *_: Any) -> None:
        self._costs_at_start.append(self.operators.cost)

    def end(self, name: str, part: nn.Module, inputs: tuple[Any, ...], output: Any) -> None:
        value, before = main_tensor(output), self._costs_at_start.pop()
        if isinstance(part, nn.Linear) and inputs and value is not None:
            self.last_linear = _LinearCall(
                part, _described(inputs[0], cost_after=before), value.clone(), len(self.calls)
            )
        call = _described(
            value, name=name, kind=type(part).__name__, cost_before=before, cost_after=self.operators.cost
        )
        call.depth = len(self._costs_at_start)
        call.is_item = isinstance(self.parts.get(name.rpartition(".")[0]), nn.Sequential | nn.ModuleList)
        self.calls.append(call)
        self.outputs.append(value)


def _count_special_tokens(module: nn.Module, calls: list[Call]) -> None:
    counts = {
        name: weight.numel() // weight.shape[-1]
        for name, weight in module.named_parameters()
        if name.rpartition(".")[2] in SPECIAL_TOKENS
    }
    for call in calls if counts else ():
        words = call.name.split(".")
        scopes = ("".join(f"{word}." for word in words[:length]) for length in range(len(words), -1, -1))
        totals = (sum(count for name, count in counts.items() if name.startswith(scope)) for scope in scopes)
        call.special_tokens = next(filter(None, totals))


def _find_head(trace: Trace, watcher: _Watcher, whole: Any) -> None:
    """A last linear layer that runs once, and whose output the module gives as it is, scaled, or as probabilities."""
    if (linear := watcher.last_linear) is None or linear.output.ndim != 2:
        return
    own, output = watcher.calls[linear.position], main_tensor(whole)
    fitting = [tensor for tensor in tensors_in(whole) if tensor.shape == linear.output.shape]
    is_last = own.cost_after == watcher.operators.cost and sum(call.name == own.name for call in watcher.calls) == 1
    if not fitting or not is_last or (hasattr(whole, "last_hidden_state") and not hasattr(whole, "logits")):
        return
    if torch.allclose(fitting[0], nn.functional.normalize(linear.output), atol=1e-4):
        return  # An embedding on the unit sphere.
    trace.head, trace.embedding, trace.before_head = linear.layer, linear.read, linear.position
    trace.outputs = linear.output.shape[1]
    is_squashed = any(
        torch.allclose(fitting[0], shares) for shares in (linear.output.softmax(1), linear.output.sigmoid())
    )
    trace.reads_logits_at_head = is_squashed or fitting[0] is not output


def trace_pass(module: nn.Module, forward: Callable[[], Any]) -> Trace:
    watcher = _Watcher(module)
    with hooks() as keep:
        for name, part in watcher.parts.items():
            if name:
                keep(part.register_forward_pre_hook(watcher.begin))
                keep(part.register_forward_hook(functools.partial(watcher.end, name)))
        with watcher.operators:
            whole = forward()
    calls = watcher.calls
    for call, value in zip(calls, watcher.outputs, strict=True):
        call.channel_axis = watcher.operators.channel_axes.get(value, 0)
    _count_special_tokens(module, calls)

    final = _described(main_tensor(whole), cost_after=watcher.operators.cost)
    makers = [index for index, call in enumerate(calls) if call.checksum == final.checksum]
    stops_early = makers and hasattr(whole, "last_hidden_state")  # What follows is a pooler, perhaps never trained.
    if stops_early:
        final.cost_after = calls[makers[0]].cost_after
    width = final.shape[1] if len(final.shape) == 2 else 0
    trace = Trace(calls, makers[0] + 1 if stops_early else len(calls), final, final.checksum)
    _find_head(trace, watcher, whole)
    if trace.head is None and width and (hasattr(whole, "logits") or getattr(module, "num_classes", None) == width):
        trace.outputs = width
    if trace.head is None and (trace.outputs or not width):
        final.shape = ()
    return trace
