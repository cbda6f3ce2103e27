"""What every pass through a network needs of its device."""

import contextlib
from collections.abc import Iterator

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

# cuDNN's attention is left out. It plans each new sequence length anew, which halves the speed of decoding,
# and on an H100 its masked backward pass can give NaN (pytorch/pytorch#196678).
_ATTENTION = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
# On Apple silicon and on a CPU, running out of memory is a plain RuntimeError with one of these texts.
_OUT_OF_MEMORY = ("MPS backend out of memory", "Invalid buffer size", "DefaultCPUAllocator")


@contextlib.contextmanager
def device_guard() -> Iterator[None]:
    """Use only safe attention kernels, and raise `torch.OutOfMemoryError` on any device that runs out."""
    try:
        with sdpa_kernel(_ATTENTION):
            yield
    except (RuntimeError, MemoryError) as error:
        if isinstance(error, MemoryError) or any(text in str(error) for text in _OUT_OF_MEMORY):
            raise torch.OutOfMemoryError(str(error)) from None
        raise


def free_memory(device: torch.device) -> int:
    """The bytes that are free on a CUDA device, once torch has given back those that it only caches."""
    torch.cuda.empty_cache()
    return torch.cuda.mem_get_info(device)[0]


def runs_kernels(device: torch.device) -> bool:
    """Whether the paged engine's kernels can be built for this GPU: an NVIDIA one, from Ampere on."""
    if torch.version.hip or torch.cuda.get_device_capability(device) < (8, 0):
        return False
    try:
        import triton

        triton.runtime.driver.active.get_current_target()
    except Exception:  # there is no Triton, or it lacks a C compiler or Python's headers
        return False
    return True
