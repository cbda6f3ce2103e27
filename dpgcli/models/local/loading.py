"""Loading a checkpoint onto the best device at hand."""

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import Any

import torch
import transformers

from dpgcli.engine.device import device_guard
from dpgcli.engine.factory import chosen_engine
from dpgcli.engine.shared_kv_pool import release_idle_pools
from dpgcli.errors import InputError, RunStopped
from dpgcli.models.local.placement import gpu_placement, is_offloaded, weight_bytes
from dpgcli.models.local.weights import INT8, Checkpoint, Weights, download

CAUSAL_LM = "AutoModelForCausalLM"
_DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}


def pick_device() -> torch.device:
    best = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    try:
        return torch.device(os.environ.get("DPG_DEVICE") or best)
    except RuntimeError:
        raise InputError("DPG_DEVICE must be a torch device, such as cpu, mps or cuda:1") from None


def pick_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware computes in it. Emulated, it is slower than float32."""
    if (chosen := os.environ.get("DPG_DTYPE")) and chosen != INT8:
        if chosen not in _DTYPES:
            raise InputError(f"DPG_DTYPE must be one of {', '.join(_DTYPES)} or {INT8}")
        return _DTYPES[chosen]
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    if device.type == "mps":
        return torch.bfloat16 if torch.backends.mps.is_macos_or_newer(14, 0) else torch.float16
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32


@contextlib.contextmanager
def _reporting(checkpoint: Checkpoint) -> Iterator[None]:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        with device_guard():
            yield
    except (torch.OutOfMemoryError, MemoryError) as error:
        cause = str(error).partition(". ")[0] or "out of memory"
        remedy = "Use a smaller or a quantised model, or put this one behind a server (NAME@URL)"
        raise RunStopped(f"{checkpoint.source} does not fit in memory: {cause}. {remedy}") from None
    except InputError:
        raise
    except Exception as error:  # each file format's reader has exceptions of its own
        raise InputError(f"cannot load {checkpoint.source}: {' '.join(str(error).split())[:400]}") from None


def fetch(checkpoint: Checkpoint, notify: Callable[[str], None]) -> None:
    """Download the checkpoint's weights, with notices of how far that has got."""
    with _reporting(checkpoint):
        download(checkpoint, notify)


def load_tokenizer(weights: Weights) -> Any:
    """An adapter's own tokenizer, if it was saved with one; else its base's."""
    owner = weights.adapter or weights.base
    with _reporting(owner):
        optional = {"revision": owner.revision, "_raise_exceptions_for_missing_entries": False}
        if weights.adapter and not transformers.utils.cached_file(
            owner.source, "tokenizer_config.json", **optional
        ):
            owner = weights.base
        return transformers.AutoTokenizer.from_pretrained(
            owner.source, revision=owner.revision, trust_remote_code=False
        )


def skeleton(weights: Weights, head: str = CAUSAL_LM) -> Any:
    """The network's shape, with no weights loaded or downloaded."""
    with _reporting(weights.base), torch.device("meta"):
        config = _config(weights.base)
        return _auto_class(config, head).from_config(config)


def _auto_class(config: Any, head: str) -> Any:
    """Some chat models that also read images, such as Mistral Small 3.1, are not listed as causal ones."""
    kind = type(config)
    if head == CAUSAL_LM and kind not in transformers.MODEL_FOR_CAUSAL_LM_MAPPING:
        if kind in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING and not config.is_encoder_decoder:
            return transformers.AutoModelForImageTextToText
        raise ValueError(f"a model of the type {config.model_type} does not continue text")
    return getattr(transformers, head)


def _config(base: Checkpoint) -> Any:
    return transformers.AutoConfig.from_pretrained(
        base.source, revision=base.revision, trust_remote_code=False
    )


def uses_int8(weights: Weights, device: torch.device) -> bool:
    """Whether to generate with int8 weights. ARM processors are untried, so they do not."""
    is_possible = chosen_engine() != "padded" and device.type == "cpu"
    if os.environ.get("DPG_DTYPE") == INT8:
        if not is_possible:
            raise InputError(f"DPG_DTYPE={INT8} needs DPG_DEVICE=cpu and DPG_ENGINE=paged")
        return True
    return (
        is_possible and weights.may_use_int8 and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    )


def load_int8(weights: Weights) -> Any:
    """Quantise a checkpoint tensor by tensor, so that its full weights are never all in memory."""
    from safetensors import safe_open

    from dpgcli.engine.cpu.int8_decoder import FAMILIES, Int8Decoder, supports_int8

    base = weights.base
    with _reporting(base):
        config = _config(base)
        if weights.adapter or not supports_int8(config):
            families = ", ".join(FAMILIES)
            raise InputError(f"DPG_DTYPE={INT8} takes models of the families {families}, with no adapter")
        paths = download(base).glob("model*.safetensors")
        files = {name: path for path in paths for name in safe_open(path, "pt").offset_keys()}
        return Int8Decoder(config, lambda name: safe_open(files[name], "pt").get_tensor(name))


def end_tokens(weights: Weights) -> list[int]:
    """The ids that end a reply, as the checkpoint lists them."""
    base = weights.base
    try:
        settings = transformers.GenerationConfig.from_pretrained(base.source, revision=base.revision)
    except OSError:  # it has no generation_config.json
        settings = _config(base).get_text_config()
    listed = settings.eos_token_id
    return listed if isinstance(listed, list) else [listed]


def load_network(
    weights: Weights,
    device: torch.device,
    head: str = CAUSAL_LM,
    dtype: torch.dtype | None = None,
) -> Any:
    """Load onto `device`. A bare "cuda" is one GPU if the network fits it, and else all of them."""
    base, dtype = weights.base, dtype or pick_dtype(device)
    if device.type == "cuda":
        release_idle_pools()
    with _reporting(base):
        placement: dict[str, Any] = {"device_map": device}
        if device == torch.device("cuda"):
            placement = gpu_placement(weight_bytes(skeleton(weights, head), dtype))
        network, report = _auto_class(_config(base), head).from_pretrained(
            base.source,
            revision=base.revision,
            dtype=dtype,
            trust_remote_code=False,
            output_loading_info=True,
            **placement,
        )
        if "max_memory" in placement and is_offloaded(network):
            raise torch.OutOfMemoryError("some of its layers fit on no GPU")
    if report["missing_keys"] and not weights.adapter:
        missing = sorted(report["missing_keys"])[0]
        raise InputError(f"{base.source} is not this kind of model: it has no weights for {missing}")
    return (
        with_adapter(network, weights.adapter, base).get_base_model() if weights.adapter else network
    ).eval()


def is_plain_lora(adapter: Checkpoint) -> bool:
    """Whether turning the adapter off gives its base back. Some kinds change the base's own weights."""
    from peft import LoraConfig, PeftConfig

    with _reporting(adapter):
        config = PeftConfig.from_pretrained(adapter.source, revision=adapter.revision)
    if type(config) is not LoraConfig or config.init_lora_weights not in (True, False, "gaussian"):
        return False
    extras = "modules_to_save", "layer_replication", "target_parameters", "trainable_token_indices"
    return config.bias == "none" and not any(getattr(config, name, None) for name in extras)


def with_adapter(network: Any, adapter: Checkpoint, base: Checkpoint, trainable: bool = False) -> Any:
    """Left unmerged: rounding a small update into bfloat16 weights would lose most of it."""
    from peft import PeftModel

    from dpgcli.models.local.adapters import speed_up_lora

    with _reporting(adapter):
        try:
            adapted = PeftModel.from_pretrained(
                network,
                adapter.source,
                revision=adapter.revision,
                is_trainable=trainable,
                strict_adapter_check="error",
            )
        except (RuntimeError, ValueError) as error:
            cause = " ".join(str(error).split())[:160]
            raise InputError(
                f"the adapter {adapter.source} does not fit {base.source} ({cause}). "
                "Set base_model_name_or_path in its adapter_config.json to the model it was trained on"
            ) from None
    speed_up_lora(adapted)
    return adapted
