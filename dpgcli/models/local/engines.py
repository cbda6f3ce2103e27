"""The engine that suits a network and its device."""

import os
from typing import Any

from dpgcli.errors import InputError
from dpgcli.models.local import loading, stock
from dpgcli.models.local.attention import Pages
from dpgcli.models.local.jobs import Engine
from dpgcli.models.local.linear import pack_linears
from dpgcli.models.local.padded import PaddedEngine
from dpgcli.models.local.paged import Cache, PagedEngine
from dpgcli.models.local.scheduler import pages_for

MAX_BATCH = 256


def make_engine(network: Any) -> Engine:
    device, context = network.device.type, loading.context_length(network)
    chosen = os.environ.get("DPG_ENGINE") or ("paged" if device == "cpu" else "padded")
    if chosen not in ("paged", "padded"):
        raise InputError("DPG_ENGINE must be paged or padded")
    pack_linears(network)
    spread = len({weight.device for weight in network.parameters()}) > 1
    if chosen == "padded" or spread or not stock.covers(network.config):
        return PaddedEngine(network, 64 if device == "cuda" else 16, context)
    room = loading.free_memory(network.device) // 2, MAX_BATCH, pages_for(context)
    cache: Cache
    if device == "cuda":
        from dpgcli.models.local.cuda.graphs import GraphedPages

        cache = GraphedPages(network, *room)
    else:
        cache = Pages(network, *room)
    return PagedEngine(network, cache, MAX_BATCH)
