"""Loading a checkpoint onto the best device at hand."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any

import torch
import transformers

from dpgcli.errors import InputError, RunStopped
from dpgcli.models.local.weights import INT8, Checkpoint, Weights, download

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
        yield
    except (torch.OutOfMemoryError, MemoryError):
        remedy = "Use a smaller model, or put this one behind a server (NAME@URL)"
        raise RunStopped(f"{checkpoint.source} does not fit in memory. {remedy}") from None
    except InputError:
        raise
    except Exception as error:  # each file format's reader has exceptions of its own
        raise InputError(f"cannot load {checkpoint.source}: {' '.join(str(error).split())[:400]}") from None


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


def skeleton(weights: Weights, head: str = "AutoModelForCausalLM") -> Any:
    """The network's shape, with no weights loaded or downloaded."""
    with _reporting(weights.base), torch.device("meta"):
        return getattr(transformers, head).from_config(_config(weights.base))


def _config(base: Checkpoint) -> Any:
    return transformers.AutoConfig.from_pretrained(
        base.source, revision=base.revision, trust_remote_code=False
    )


def uses_int8(weights: Weights, device: torch.device) -> bool:
    """Whether to generate with int8 weights. AMX processors are faster in bfloat16, and ARM is untried."""
    if os.environ.get("DPG_DTYPE") == INT8:
        return True
    suits_cpu = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    suits_cpu = suits_cpu and not torch.cpu._is_amx_tile_supported()
    return (
        weights.may_use_int8
        and device.type == "cpu"
        and suits_cpu
        and os.environ.get("DPG_ENGINE") != "padded"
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
    head: str = "AutoModelForCausalLM",
    dtype: torch.dtype | None = None,
) -> Any:
    base = weights.base
    with _reporting(base):
        network, report = getattr(transformers, head).from_pretrained(
            base.source,
            revision=base.revision,
            dtype=dtype or pick_dtype(device),
            # A bare "cuda" spreads a model that one GPU cannot hold over all of them.
            device_map="auto" if device == torch.device("cuda") else device,
            trust_remote_code=False,
            output_loading_info=True,
        )
    if report["missing_keys"] and not weights.adapter:
        missing = sorted(report["missing_keys"])[0]
        raise InputError(f"{base.source} is not this kind of model: it has no weights for {missing}")
    return (
        with_adapter(network, weights.adapter, base).get_base_model() if weights.adapter else network
    ).eval()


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
