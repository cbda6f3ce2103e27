"""Finding a local model's files and telling one version of them from another, without loading torch."""

import hashlib
import json
import logging
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dpgcli.errors import InputError
from dpgcli.records import Json

ADAPTER_CONFIG = "adapter_config.json"
_MODEL_FILES = ("*.safetensors", "*model*.bin", "*config.json", "token*", "vocab*", "merges.txt", "*.jinja")
INT8 = "int8"
# Rounding these models' weights to int8 raises their perplexity by under 1%: see `docs/benchmarks.md`.
_GOOD_IN_INT8 = {
    "huggingfacetb/smollm2-135m-instruct",
    "huggingfacetb/smollm2-360m-instruct",
    "huggingfacetb/smollm3-3b",
}
# Models that can think or not, and that were measured to answer better from a thought written for them.
THOUGHT_FAMILIES = ("smollm3",)
PROGRESS_SECONDS = 5
_HASH_UP_TO = 64 * 2**20  # larger weight files are told apart by size and time


@dataclass(frozen=True, slots=True)
class Checkpoint:
    """A folder, or a Hugging Face repository at one commit."""

    source: str
    revision: str | None
    version: str


@dataclass(frozen=True, slots=True)
class Weights:
    base: Checkpoint
    adapter: Checkpoint | None = None

    @property
    def may_use_int8(self) -> bool:
        """Whether int8 is this model's default on a CPU that suits it."""
        overridden = self.adapter or os.environ.get("DPG_DTYPE")
        return self.base.source.lower() in _GOOD_IN_INT8 and not overridden

    @property
    def identity(self) -> list[str]:
        overrides = [os.environ.get("DPG_DTYPE", "")]
        return [
            self.base.version,
            *([self.adapter.version] if self.adapter else []),
            *filter(None, overrides),
        ]


def locate(name: str) -> Weights:
    checkpoint, config = _checkpoint(name)
    if config.name != ADAPTER_CONFIG:
        return Weights(checkpoint)
    try:
        base = json.loads(config.read_bytes())["base_model_name_or_path"] or ""
    except (ValueError, KeyError, TypeError):
        base = ""
    if not base:
        raise InputError(f"{config} does not name the adapter's base model (base_model_name_or_path)")
    try:
        return Weights(_checkpoint(base)[0], checkpoint)
    except InputError as error:
        raise InputError(f"the adapter {name} needs its base model, but {error}") from None


def read_config(checkpoint: Checkpoint) -> Json:
    """The checkpoint's config.json. One that cannot be read is empty here, and reported when it is loaded."""
    path = _hub_config(checkpoint.source) if checkpoint.revision else Path(checkpoint.source, "config.json")
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def download(checkpoint: Checkpoint, notify: Callable[[str], None] = lambda notice: None) -> Path:
    """The folder that holds the checkpoint's safetensors files, fetched if need be."""
    if not checkpoint.revision:
        return Path(checkpoint.source)
    import huggingface_hub as hub
    from huggingface_hub.utils.tqdm import tqdm

    class Progress(tqdm):
        """Gives a notice every few seconds in place of a bar."""

        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(*args, **options | {"disable": True})  # type: ignore[no-untyped-call]
            self._counts_stored = options.get("unit") == "B" and "transfer" not in options.get("name", "")
            self._shown = time.monotonic()

        def update(self, n: float | None = 1) -> None:
            self.n += n or 0
            if self._counts_stored and time.monotonic() > self._shown + PROGRESS_SECONDS:
                self._shown = time.monotonic()
                notify(f"Downloaded {self.n / 1e9:.1f} of {self.total / 1e9:.1f} GB.")

    source, revision = checkpoint.source, checkpoint.revision
    return Path(
        hub.snapshot_download(
            source, revision=revision, allow_patterns="model*.safetensors", tqdm_class=Progress
        )
    )


def is_downloaded(checkpoint: Checkpoint) -> bool:
    if not checkpoint.revision:
        return True
    folder = _hub_config(checkpoint.source).parent
    return any(folder.glob("*.safetensors")) or any(folder.glob("*.bin"))


def _checkpoint(name: str) -> tuple[Checkpoint, Path]:
    if Path(name).is_dir():
        config = Path(name, ADAPTER_CONFIG)
        return Checkpoint(name, None, _fingerprint(Path(name))), config if config.exists() else Path(name)
    config = _hub_config(name)
    commit = config.parent.name
    return Checkpoint(name, commit, f"{name}@{commit}"), config


def _fingerprint(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted({path for pattern in _MODEL_FILES for path in folder.glob(pattern) if path.is_file()}):
        stat = path.stat()
        digest.update(f"{path.name} {stat.st_size}".encode())
        if stat.st_size > _HASH_UP_TO and not path.name.startswith("adapter"):
            digest.update(f"{path} {stat.st_mtime_ns}".encode())
        else:
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def _hub_config(name: str) -> Path:
    """The configuration in the Hugging Face cache, fetched if need be. A model on disk is not updated."""
    import huggingface_hub as hub
    from huggingface_hub import errors

    files = (ADAPTER_CONFIG, "config.json")
    try:
        for file in files:
            if isinstance(cached := hub.try_to_load_from_cache(name, file), str):
                return Path(cached)
        logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
        try:
            return Path(hub.hf_hub_download(name, "config.json"))
        except errors.RemoteEntryNotFoundError:
            return Path(hub.hf_hub_download(name, ADAPTER_CONFIG))
    except errors.GatedRepoError:
        remedy = f"Request access at https://huggingface.co/{name}, then run `hf auth login`"
        raise InputError(f"{name} is gated. {remedy}") from None
    except (OSError, ValueError, errors.HfHubHTTPError, errors.EntryNotFoundError) as error:
        raise InputError(
            f"{name} is not a provider's model or a model's folder, and Hugging Face did not supply it "
            f"({type(error).__name__}). Check the name and the network. A private model needs `hf auth login`"
        ) from None
