"""Measuring the tensors that some code keeps alive, on any device, and on fake tensors that hold nothing."""

import weakref

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves


class LiveMemory(TorchDispatchMode):
    """`peak` is the most bytes that were alive at once, of the tensors that were made within this."""

    def __init__(self):
        super().__init__()
        self.now = self.peak = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        given = set(map(id, _storages([args, kwargs])))  # a view of an argument takes no memory
        for storage in _storages(result):
            if id(storage) not in given:
                given.add(id(storage))
                self._add(storage.nbytes())
                weakref.finalize(storage, self._add, -storage.nbytes())
        return result

    def _add(self, size):
        self.now += size
        self.peak = max(self.peak, self.now)


def _storages(values):
    return [value.untyped_storage() for value in tree_leaves(values) if isinstance(value, torch.Tensor)]


def make_fake(network):
    """Under `FakeTensorMode`, move a meta network to the CPU, whose attention is fused as a GPU's is."""
    for module in network.modules():
        for tensors in (module._parameters, module._buffers):
            for name, meta in tensors.items():
                if meta is not None:
                    tensors[name] = torch.empty(
                        meta.shape, dtype=meta.dtype, requires_grad=meta.requires_grad
                    )
