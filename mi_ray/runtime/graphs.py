"""CUDA graphs in a worker, where Tune runs each trial in a new thread of one long-lived process."""

import sys
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

import torch

_TREES = "torch._inductor.cudagraph_trees"


@contextmanager
def own_cuda_graphs() -> Iterator[None]:
    """Lets this thread record graphs, and frees them at the end, before the thread and its books are gone.

    torch keeps the books of its graphs by thread, and before 2.14 opens them only for the thread that first
    imports it: in any other, `torch.compile(mode="reduce-overhead")` fails an assertion. And compiled code
    that outlived its thread would keep its graphs' memory, within the next trial's share.
    """
    if (trees := sys.modules.get(_TREES)) and not hasattr(trees.local, "tree_manager_containers"):
        books: dict[str, object] = {
            "tree_manager_containers": {},
            "tree_manager_locks": defaultdict(threading.Lock),
        }
        for name, book in books.items():
            setattr(trees.local, name, book)
            torch._C._stash_obj_in_tls(name, book)  # where the backward pass's threads look
        had_graphs = False
    else:
        had_graphs = _has_graphs()  # then they are the caller's own
    try:
        yield
    finally:
        if _has_graphs() and not had_graphs:
            torch.compiler.reset()


def _has_graphs() -> bool:
    trees = sys.modules.get(_TREES)
    return bool(trees and getattr(trees.local, "tree_manager_containers", None))
