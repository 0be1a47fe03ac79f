"""A pretend CUDA device, for checking on a CPU what a GPU would refuse or wait for.

The data stay on the CPU, and the storages that are meant to be on the device carry a mark. This
catches mixed devices and counts waits. It says nothing of speed, CUDA graphs or autocast.
"""

import sys
from collections import Counter
from pathlib import Path

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

DEVICE = torch.device("cuda", 0)
READS = {"item", "tolist", "__bool__", "__float__", "__int__", "__index__", "equal", "allclose"}
SIZED_BY_VALUES = {"nonzero", "unique", "unique_consecutive", "masked_select", "bincount"}
UNCHECKED = {"__set__", "_has_compatible_shallow_copy_type", "device", "backward"}
NOT_CALLERS = (str(Path(torch.__file__).parent), __file__)


def install(setattr=setattr, cards=("Pretend card",), free_gb=16):
    """Make torch.cuda list the cards, and return the mode to enter. A V100 has no kernels."""
    answers = {"is_available": True, "device_count": len(cards), "current_device": 0}
    answers |= {"set_device": None, "mem_get_info": (free_gb * 2**30,) * 2}
    answers |= {"is_current_stream_capturing": False, "get_rng_state": torch.zeros(1)}
    for name, answer in answers.items():
        setattr(torch.cuda, name, lambda *_, answer=answer: answer)
    setattr(torch.cuda, "get_device_name", lambda device=0: cards[_number(device)])
    setattr(torch.cuda, "_lazy_init", lambda: None)
    return Pretend(cards)


class Pretend(TorchFunctionMode):
    def __init__(self, cards):
        super().__init__()
        self.cards = cards
        self.waits = Counter()
        """How often each line of code has made the CPU wait for the device."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = getattr(function, "__name__", ""), dict(kwargs or {})
        there = bool(args) and on_device(args[0])
        if name == "__get__":
            return _property(function, args[0])
        if name == "_parse_to":
            parsed = function(*args, **kwargs)
            return (DEVICE, *parsed[1:]) if there else parsed
        if name in UNCHECKED:
            return function(*args, **kwargs)
        if name == "__deepcopy__":
            copy = function(*args, **kwargs)
            return _mark(copy) if there else copy
        if name in ("to", "cpu"):
            return self._move(*args, *["cpu"] * (name == "cpu"), **kwargs)
        if name == "copy_":
            if there != on_device(args[1]) and not kwargs.get("non_blocking"):
                self._wait()
            return function(*args, **kwargs)
        if name in ("numpy", "__array__") and there:
            raise TypeError("can't convert a cuda tensor to numpy")

        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        used = any(map(on_device, tensors))
        if name in ("__getitem__", "__setitem__"):
            self._check_index(*args)
            used = there
        elif used and any(tensor.ndim and not on_device(tensor) for tensor in tensors):
            raise RuntimeError(f"{name}: expected all tensors to be on the same device")
        checks_errors = name.startswith("linalg_") and not name.endswith(("_ex", "norm"))
        if used and (name in READS or name in SIZED_BY_VALUES or checks_errors):
            self._wait()
        if (asked := kwargs.get("device")) is not None:
            used, kwargs["device"] = self._is_cuda(asked), "cpu"
            if name in ("tensor", "as_tensor") and used != there:
                self._wait()
        result = function(*args, **kwargs)
        if asked is not None and tensors and result is tensors[0] and used != there:
            result = result.clone()  # as_tensor would hand back the very same storage.
        return _mark(result) if used else result

    def _check_index(self, tensor, index, value=None):
        arrays = [part for part in tree_leaves(index) if getattr(part, "ndim", 0)]
        if not on_device(tensor) and any(map(on_device, arrays)):
            raise RuntimeError("a cuda index into a cpu tensor")
        # An index from the CPU is copied over first, and a mask's values decide the result's size.
        if on_device(tensor) and any(not on_device(a) or a.dtype == torch.bool for a in arrays):
            self._wait()
        if getattr(value, "ndim", 0) and on_device(value) != on_device(tensor):
            if arrays:
                raise RuntimeError("index_put: expected all tensors to be on the same device")
            self._wait()

    def _move(self, tensor, *args, **kwargs):
        was = target = on_device(tensor)
        args = list(args)
        for place, given in enumerate(args):
            if isinstance(given, torch.Tensor):
                target = on_device(given)
            elif isinstance(given, str | torch.device):
                target, args[place] = self._is_cuda(given), "cpu"
        if kwargs.get("device") is not None:
            target, kwargs["device"] = self._is_cuda(kwargs["device"]), "cpu"
        moved = tensor.to(*args, **kwargs)
        if target != was:
            moved = moved.clone()
            if not kwargs.get("non_blocking"):
                self._wait()
        return _mark(moved) if target else moved

    def _is_cuda(self, device):
        if not str(device).startswith("cuda"):
            return False
        if "V100" in self.cards[_number(device)]:
            raise RuntimeError("CUDA error: no kernel image is available\nand more advice")
        return True

    def _wait(self):
        frame = sys._getframe()
        while frame.f_code.co_filename.startswith(NOT_CALLERS):
            # This moves its factor to the gradients' device, which it learns unseen, in C++.
            if frame.f_code.co_filename.endswith("clip_grad.py"):
                return
            frame = frame.f_back
        self.waits[f"{Path(frame.f_code.co_filename).name}:{frame.f_code.co_name}"] += 1


def on_device(value):
    plain = type(value) in (torch.Tensor, torch.nn.Parameter) and value.layout == torch.strided
    return plain and hasattr(value.untyped_storage(), "on_pretend_cuda")


def _mark(result):
    for leaf in tree_leaves(result):
        if isinstance(leaf, torch.Tensor):
            leaf.untyped_storage().on_pretend_cuda = True
    return result


def _property(getter, tensor):
    name, value = getattr(getter.__self__, "__name__", ""), getter(tensor)
    if not on_device(tensor):
        return value
    answers = {"device": DEVICE, "is_cuda": True, "is_cpu": False}
    return answers[name] if name in answers else _mark(value)


def _number(device):
    return device if isinstance(device, int) else torch.device(device).index or 0
