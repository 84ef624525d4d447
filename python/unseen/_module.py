"""Lets the library run a torch.nn.Module, and leaves the module as it was."""

import contextlib
import hashlib
import json
import tempfile
import types
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from _unseen.errors import Error

from ._caller import on_calling_thread
from ._tracing import Trace, hooks, main_tensor, trace_pass

PRECISIONS = {torch.float32: "fp32", torch.float64: "fp64", torch.float16: "fp16", torch.bfloat16: "bf16"}
LUMA = (0.299, 0.587, 0.114)
Pixels = np.ndarray[Any, Any]


class _Served(BaseException):
    """Ends a pass once no more of it is wanted."""


def _unwrapped(module: nn.Module) -> nn.Module:
    if isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return _unwrapped(module.module)
    return _unwrapped(module._orig_mod) if hasattr(module, "_orig_mod") else module


def _config_of(module: nn.Module) -> dict[str, Any]:
    if (settings := getattr(module, "pretrained_cfg", None)) and isinstance(settings, dict):
        return {"architecture": settings.get("architecture"), "pretrained_cfg": settings}
    config = getattr(module, "config", None)
    return dict(config.to_dict()) if config is not None and hasattr(config, "model_type") else {}


def _settings_and_code(part: nn.Module) -> str:
    def code_of(code: Any) -> Any:
        if not isinstance(code, types.CodeType):
            return sorted(map(repr, code)) if isinstance(code, frozenset) else code
        return code.co_code, code.co_names, [code_of(constant) for constant in code.co_consts]

    def is_plain(value: Any) -> bool:
        items = value.items() if isinstance(value, dict) else value if isinstance(value, list | tuple) else None
        return isinstance(value, int | float | str) if items is None else all(map(is_plain, items))

    plain = {key: value for key, value in vars(part).items() if is_plain(value) and key != "training"}
    methods = [getattr(method, "__code__", None) for method in (*vars(type(part)).values(), part.forward)]
    return repr((type(part).__qualname__, plain, [code_of(code) for code in methods if code]))


class ModuleAdaptor:
    """The Python side of a ForeignNetwork (models/foreign_model.h)."""

    def __init__(self, module: nn.Module) -> None:
        self._module = module = _unwrapped(module)
        tensors = [*module.parameters(), *module.buffers()]
        if any(nn.parameter.is_lazy(tensor) or tensor.is_meta for tensor in tensors):
            raise Error(f"the {type(module).__name__} has weights that hold no values yet", "load its weights first")
        like = next((tensor for tensor in tensors if tensor.dtype in PRECISIONS), torch.empty(0, dtype=torch.float32))
        self._type = like.dtype
        self._scratch: tempfile.TemporaryDirectory[str] | None = None
        self._trace: Trace
        self._takes_grey = False
        config = _config_of(module)
        self.architecture = str(config.get("architecture") or type(module).__name__)
        self.precision = PRECISIONS[like.dtype]
        self.device = str(like.device)
        self.config = json.dumps(json.loads(json.dumps(config, default=str), parse_constant=lambda _: None))
        self.repository = str(getattr(module, "name_or_path", "")) if "model_type" in config else ""

    def _set_mode(self, training: bool) -> None:
        with contextlib.suppress(NotImplementedError):  # An exported module has one mode.
            self._module.train(training)

    @contextlib.contextmanager
    def _evaluating(self, in_bf16: bool = False) -> Iterator[None]:
        modes = {part: part.training for part in self._module.modules()}
        copies = {buffer: buffer.clone() for buffer in self._module.buffers() if not buffer.is_sparse}
        kind = torch.device(self.device).type
        try:
            if any(modes.values()):
                self._set_mode(False)
            with torch.no_grad(), torch.random.fork_rng(devices=[]), torch.autocast(kind, torch.bfloat16, in_bf16):
                yield
        finally:
            for buffer, copy in copies.items():
                if not buffer.equal(copy):  # As an observer's do, for quantisation.
                    buffer.data = copy
            if any(modes.values()):
                self._set_mode(modes[self._module])
                for part, training in modes.items():
                    part.training = training

    def _forward(self, pixels: Pixels | torch.Tensor) -> Any:
        images = pixels if isinstance(pixels, torch.Tensor) else torch.tensor(pixels)
        if self._takes_grey:
            images = (images * torch.tensor(LUMA).view(3, 1, 1)).sum(1, keepdim=True)
        try:
            return self._module(images.to(self.device, self._type))
        except Exception as error:
            error.add_note(f"unseen called the {self.architecture} with one tensor of shape {list(images.shape)}.")
            raise

    def _output_for(self, pixels: Pixels) -> torch.Tensor | None:
        with self._evaluating():
            return main_tensor(self._forward(pixels))

    def _mixes_images(self, pixels: Pixels) -> bool:
        first, second = (self._output_for(np.stack([pixels[0], other])) for other in (pixels[1], pixels[1] / 4 + 1))
        if first is None or second is None or first.shape != second.shape or first.shape[:1] != (2,):
            return False
        return bool((first[0] - second[0]).float().norm() > 0.01 * first[0].float().norm())

    @on_calling_thread
    def trace(self, pixels: Pixels) -> Trace:
        try:
            mixes_images = self._mixes_images(pixels)
        except RuntimeError:
            stem = next((part for part in self._module.modules() if isinstance(part, nn.Conv2d)), None)
            if self._takes_grey or pixels.shape[1] != 3 or stem is None or stem.in_channels != 1:
                raise
            self._takes_grey = True
            mixes_images = self._mixes_images(pixels)
        with self._evaluating():
            self._trace = trace_pass(self._module, lambda: self._forward(pixels))
        self._trace.mixes_images = mixes_images
        return self._trace

    def _serve(
        self, pixels: Pixels | torch.Tensor, wanted: list[str], offer: Callable[[str, torch.Tensor], bool]
    ) -> None:
        head = self._trace.head

        def hand_on(name: str, output: Any) -> None:
            if name in wanted and (value := main_tensor(output)) is not None and not offer(name, value):
                raise _Served

        def watch(part: nn.Module, name: str) -> Any:
            return part.register_forward_hook(lambda _part, _inputs, output: hand_on(name, output))

        with hooks() as keep, contextlib.suppress(_Served):
            for name in wanted:
                if name.startswith("module:"):
                    keep(watch(self._module.get_submodule(name.removeprefix("module:")), name))
            if head is not None:
                keep(head.register_forward_pre_hook(lambda _part, inputs: hand_on("embedding", inputs)))
                if self._trace.reads_logits_at_head:
                    keep(watch(head, "logits"))
            output = self._forward(pixels)
            hand_on("logits" if self._trace.outputs else "embedding", output)

    @on_calling_thread
    def run(self, pixels: Pixels, wanted: list[str], in_bf16: bool, offer: Callable[[str, torch.Tensor], bool]) -> None:
        def lend(name: str, output: torch.Tensor) -> bool:
            own = output.detach().as_subclass(torch.Tensor)
            lent = own if own.dtype == torch.bfloat16 else own.float()
            wants_more = offer(name, lent)
            if lent is not own and not lent.equal(own.float()):  # The library may change a layer in place.
                own.copy_(lent)
            return wants_more

        with self._evaluating(in_bf16):
            self._serve(pixels, wanted, lend)

    @on_calling_thread
    def gradient(self, pixels: Pixels, output: str, slope: Callable[[torch.Tensor], Pixels]) -> torch.Tensor:
        images = torch.tensor(pixels, requires_grad=True)

        def pull_back(_: str, value: torch.Tensor) -> bool:
            if not value.requires_grad:
                cause = f"no gradient reaches the images through the {self.architecture}"
                raise Error(cause, "leave out the detectors that need one: odin, mdsens and adascale")
            value.backward(torch.tensor(slope(value.detach().float())).to(value), inputs=[images])
            return False

        with self._evaluating(), torch.enable_grad():
            self._serve(images.clone(), [output], pull_back)
        return torch.zeros_like(images) if images.grad is None else images.grad

    @on_calling_thread
    def head(self) -> list[torch.Tensor]:
        if (head := self._trace.head) is None:
            return []
        bias = torch.zeros(len(head.weight)) if head.bias is None else head.bias
        return [part.detach().float().cpu() for part in (head.weight, bias)]

    @on_calling_thread
    def digest(self) -> str:
        digest = hashlib.sha256()
        for part in self._module.modules():
            digest.update(_settings_and_code(part).encode())
        loose = [value for part in self._module.modules() for value in vars(part).values()]
        loose = [value for value in loose if isinstance(value, torch.Tensor | np.ndarray)]
        state = self._module.state_dict()
        unsaved = [buffer for name, buffer in self._module.named_buffers() if name not in state]
        try:
            for tensor in [*state.values(), *unsaved, *map(torch.as_tensor, loose)]:
                digest.update(repr((tensor.shape, tensor.dtype)).encode())
                digest.update(tensor.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy())
        except (AttributeError, RuntimeError, TypeError, ValueError):
            return ""  # Packed or sparse weights have no plain bytes.
        return digest.hexdigest()

    @on_calling_thread
    def save(self) -> str:
        self._scratch = self._scratch or tempfile.TemporaryDirectory(prefix="unseen-")
        torch.save(self._module.state_dict(), Path(self._scratch.name) / "pytorch_model.bin")
        return self._scratch.name
