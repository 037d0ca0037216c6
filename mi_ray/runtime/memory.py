"""Tells running out of memory from other errors. Only torch's own GPU allocator has a type for it."""

import errno
import re
from typing import Literal

_OF_THE_HOST = re.compile(
    r"DefaultCPUAllocator: (can't allocate|not enough) memory|std::bad_alloc|Cannot allocate memory"
    r"|could not create a memory|CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED"
)
_OF_THE_DEVICE = re.compile(
    r"(CUDA|HIP|XPU|MPS backend)\]?( driver)?( error)?:? out of memory|(CUDA_ERROR|hipError)_?OUT_?OF_?MEMORY"
    r"|cudaErrorMemoryAllocation|(BLAS|DNN|SOLVER|SPARSE)_STATUS_ALLOC_FAILED|CUFFT_ALLOC_FAILED"
    r"|CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED"
    # What these libraries say when there is no room for their handle, or for any algorithm's workspace.
    r"|when calling .(cublas|cusolverDn)Create|CUDNN_STATUS_NOT_INITIALIZED"
    r"|Unable to find a valid cuDNN algorithm|(FIND|GET) was unable to find an engine",
    re.IGNORECASE,
)


def out_of_memory(error: BaseException | None) -> Literal["device", "host"] | None:
    """Whose memory ran out, if that is what this error, or one that it was raised from, means."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        text = str(error) if isinstance(error, RuntimeError) else ""
        is_enomem = isinstance(error, OSError) and error.errno == errno.ENOMEM
        if isinstance(error, MemoryError) or is_enomem or _OF_THE_HOST.search(text):
            return "host"
        if _OF_THE_DEVICE.search(text) or (text and type(error).__name__ == "OutOfMemoryError"):
            return "device"
        error = error.__cause__
    return None
