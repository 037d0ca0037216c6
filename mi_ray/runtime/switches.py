"""torch's process-wide switches: set for a stretch of our own code, and put back for the caller's."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch.backends import cudnn

# torch has two interfaces for TF32: old flags, and a tree of (backend, operation) in which `none` inherits.
# Kernels obey the tree. Reading an old flag that disagrees with it raises, so both are set.
# The tree's public attributes differ between releases; these two functions are what they all call.
_read_tree, _write_tree = torch._C._get_fp32_precision_getter, torch._C._set_fp32_precision_setter
_BRANCHES = [("generic", "all"), ("cuda", "all"), ("mkldnn", "all")]
_LEAVES = [(backend, operation) for backend in ("cuda", "mkldnn") for operation in ("matmul", "conv", "rnn")]


def _tree_to_ieee() -> None:
    for leaf in _LEAVES:
        _write_tree(*leaf, "ieee")


def _float32_switches() -> Callable[[], None]:
    """A function that sets both interfaces as they are now, even if they disagree."""
    tree = {node: _read_tree(*node) for node in _BRANCHES + _LEAVES}
    _tree_to_ieee()
    matmul = torch.get_float32_matmul_precision()
    try:
        convolutions = cudnn.allow_tf32
    except RuntimeError:  # it disagrees with `ieee`
        convolutions = True

    def put_back() -> None:
        torch.set_float32_matmul_precision(matmul)
        torch._C._set_cudnn_allow_tf32(convolutions)
        for node, value in tree.items():
            _write_tree(*node, "none")  # what could inherit its value goes on inheriting
            if _read_tree(*node) != value:
                _write_tree(*node, value)

    put_back()
    return put_back


def _determinism() -> tuple[bool, bool]:
    return torch.are_deterministic_algorithms_enabled(), torch.is_deterministic_algorithms_warn_only_enabled()


def _set_determinism(state: tuple[bool, bool]) -> None:
    torch.use_deterministic_algorithms(state[0], warn_only=state[1])


_SWITCHES: list[tuple[Callable[[], Any], Callable[[Any], None]]] = [
    (torch.get_num_threads, torch.set_num_threads),
    (torch.get_default_dtype, torch.set_default_dtype),
    (_determinism, _set_determinism),
    *(
        (partial(getattr, cudnn, name), partial(setattr, cudnn, name))
        for name in ("benchmark", "deterministic")
    ),
]


@contextmanager
def switches_put_back() -> Iterator[None]:
    """Frameworks flip these for the whole process, where the measures and the next trial would meet them."""
    put_back_float32, before = _float32_switches(), [read() for read, _ in _SWITCHES]
    try:
        yield
    finally:
        put_back_float32()
        for (read, write), value in zip(_SWITCHES, before, strict=True):
            if read() != value:
                write(value)


def must_repeat() -> bool:
    """Whether the user wants a GPU to give the same numbers twice, by our variable or torch's own switches."""
    asked = os.environ.get("MI_RAY_DETERMINISTIC", "").strip().lower() not in ("", "0", "false", "no", "off")
    return asked or cudnn.deterministic or torch.are_deterministic_algorithms_enabled()


@contextmanager
def true_float32(autotune: bool = False) -> Iterator[None]:
    """All 23 bits: left alone, cuDNN convolves float32 in TF32, which has 10.

    With `autotune`, cuDNN times its algorithms for each new shape and keeps the fastest. That pays in training,
    where shapes recur. The winner can differ between runs, so it is left off where `must_repeat`.
    """
    with switches_put_back():
        torch.set_float32_matmul_precision("highest")
        torch._C._set_cudnn_allow_tf32(False)
        _tree_to_ieee()
        if repeats := must_repeat():
            cudnn.deterministic = True
            if not torch.are_deterministic_algorithms_enabled():
                torch.use_deterministic_algorithms(True, warn_only=True)
        cudnn.benchmark = autotune and not repeats
        yield


@contextmanager
def without_denormals() -> Iterator[None]:
    """Reads numbers below 1e-38 as 0. An idle weight's momentum decays to them, and slows Adam eightfold."""
    was_flushing = sys.float_info.min / 2 == 0
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(was_flushing)
