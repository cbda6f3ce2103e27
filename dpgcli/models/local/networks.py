"""The networks that a session has loaded. An adapter and its own base share one, and its engine."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

from dpgcli.engine.factory import make_engine
from dpgcli.engine.job import Adapter, Engine
from dpgcli.models.local import loading
from dpgcli.models.local.weights import Checkpoint, Weights


class Loaded(NamedTuple):
    network: Any
    engine: Engine
    adapter: Adapter = nullcontext


class SharedNetwork:
    """A base network, to which one LoRA adapter may be added at any time between its engine's steps."""

    def __init__(self, network: Any) -> None:
        self.network = network
        self.engine = make_engine(network)
        self.has_adapter = False
        self._adapter_layers: list[Any] = []

    def add_adapter(self, adapter: Checkpoint, base: Checkpoint) -> None:
        from dpgcli.models.local.adapters import adapter_layers

        self.has_adapter = True
        try:
            loading.with_adapter(self.network, adapter, base)
        finally:  # an adapter that does not fit leaves its layers behind too
            self._adapter_layers = adapter_layers(self.network.eval())

    def as_base(self) -> AbstractContextManager[None]:
        if not self._adapter_layers:  # spares the import of PEFT
            return nullcontext()
        from dpgcli.models.local.adapters import disabled

        return disabled(self._adapter_layers)


def load_shared(weights: Weights, networks: dict[Checkpoint, SharedNetwork]) -> Loaded:
    """Load `weights` for generating, on the network of their base in `networks` where that can be shared."""
    device, base, adapter = loading.pick_device(), weights.base, weights.adapter
    if loading.uses_int8(weights, device):
        network = loading.load_int8(weights)
        return Loaded(network, make_engine(network))
    if adapter and ((base in networks and networks[base].has_adapter) or not loading.is_plain_lora(adapter)):
        network = loading.load_network(weights, device).requires_grad_(False)
        return Loaded(network, make_engine(network))
    if base not in networks:
        networks[base] = SharedNetwork(loading.load_network(Weights(base), device).requires_grad_(False))
    shared = networks[base]
    if not adapter:
        return Loaded(shared.network, shared.engine, shared.as_base)
    shared.add_adapter(adapter, base)
    return Loaded(shared.network, shared.engine)
