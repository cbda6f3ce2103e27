"""From the string that names a model to where it runs."""

import ipaddress
import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from dpgcli.errors import InputError
from dpgcli.models import catalog
from dpgcli.models.prices import FREE, Price, listed_price
from dpgcli.models.role_options import RoleOptions
from dpgcli.records import Json

DEFAULT_LOCAL = "HuggingFaceTB/SmolLM3-3B"
OPENAI_URL = "https://api.openai.com/v1"

_SERVER = re.compile(r"(.*?)@(https?://.*)", re.IGNORECASE | re.DOTALL)
_PATH = re.compile(r"[/\\~]|\.{1,2}([/\\]|$)|[A-Za-z]:[/\\]")
_HUB = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
_OPENAI_FAMILY = re.compile(r"gpt-|o\d|chatgpt|ft:")
_ENDPOINT_VARIABLE = re.compile(r"_(API_BASE|BASE_URL|ENDPOINT|API_VERSION|PROJECT|ACCOUNT_ID)$")


@dataclass(frozen=True, slots=True)
class Spec:
    name: str  # as the user wrote it
    kind: Literal["local", "openai", "server", "litellm"]
    model: str  # as its loader or server knows it
    endpoint: str = ""  # a URL, or a provider with the variables that redirect it
    key_variable: str = ""
    price: Price | None = None
    thinks: bool = False
    max_output_tokens: int | None = None
    params: Json = field(default_factory=dict)
    headers: dict[str, str] = field(default_factory=dict)
    key: str = ""  # given as an argument, in place of the variable's
    secrets_for_all: bool = False

    @property
    def self_hosted(self) -> bool:
        """Whether the model runs in this process or on the user's own network, with no rate limit."""
        if self.kind != "server":
            return self.kind == "local"
        host = urlsplit(self.endpoint).hostname or ""
        try:
            return ipaddress.ip_address(host).is_private
        except ValueError:
            return "." not in host


def parse(name: str, role: str, given: RoleOptions | None = None) -> Spec:
    """Where the model called `name` runs. `role` (responder, policy or judge) picks a server's key."""
    given = given or RoleOptions()
    spec = _locate(name.strip(), role, given.params)
    if spec.kind == "local":
        return replace(spec, params=given.params)
    spec = replace(spec, headers=given.headers, key=given.key, secrets_for_all=given.secrets_for_all)
    return replace(spec, params=given.params, price=given.price or spec.price)


def _locate(name: str, role: str, params: Json) -> Spec:
    if not name.isprintable():
        raise InputError(f"the model name {name!r} holds a control character")
    if server := _SERVER.fullmatch(name):
        if not server[1]:
            raise InputError("name the server's model before the @, as in NAME@http://localhost:8000/v1")
        key_variable = f"DPG_{role.upper()}_KEY"
        return Spec(name, "server", server[1], _url(server[2], key_variable), key_variable)
    if "://" in name or re.search(r"@(localhost|[\d.]+):\d", name):
        raise InputError("write a server as NAME@http://host:port/v1, with the model's name first")
    bare = name.removeprefix("hf:")
    if _PATH.match(bare) or is_model_folder(bare):
        folder = os.path.expanduser(bare)  # noqa: PTH111 (Path.expanduser raises on an unknown user)
        if not is_model_folder(folder):
            raise InputError(f"{bare} is not a model's folder: it has no config.json or adapter_config.json")
        return Spec(name, "local", str(Path(folder).resolve()), price=FREE)
    if bare == name and (remote := _remote(name, params)):
        return remote
    if not _HUB.fullmatch(bare):
        raise InputError(f"{name!r} is not a provider's model, a Hugging Face name or a model's folder")
    return Spec(name, "local", bare, price=FREE)


def without_address(name: str) -> str:
    """`NAME@URL` as `NAME`."""
    return re.split(r"@https?://", name)[0]


def canonical(name: str) -> str:
    """One spelling for a model, however it is reached: `hf:Org/Name` and `name@URL` both give `name`."""
    bare = without_address(name).rstrip("/\\")
    bare = re.sub(r"[/\\]snapshots[/\\]\w+$", "", bare)  # a folder of the Hugging Face cache
    return re.split(r"[/\\]|--|^(?:reward:)?hf:|^reward:", bare)[-1].lower()


def is_model_folder(path: str) -> bool:
    files = (Path(path, name) for name in ("config.json", "adapter_config.json"))
    return bool(path) and any(map(os.path.isfile, files))


def _remote(name: str, params: Json) -> Spec | None:
    prefix, slash, rest = name.partition("/")
    base_url = os.environ.get("OPENAI_BASE_URL", "").strip() or os.environ.get("OPENAI_API_BASE", "").strip()
    known = catalog.entry(name)
    if slash and prefix in catalog.providers():
        provider, model = prefix, rest
    elif not slash and known:
        provider, model = known.get("litellm_provider", ""), name
    elif name and not slash and (base_url or _OPENAI_FAMILY.match(name)):
        provider, model = "openai", name
    elif name.startswith("claude-"):
        provider, model = "anthropic", name
    else:
        return None
    price, thinks = listed_price(name, known, params), catalog.thinks(name, known, params)
    most = known.get("max_output_tokens")
    if provider == "openai" and known.get("mode", "chat") == "chat":
        url = _url(base_url or OPENAI_URL, "OPENAI_API_KEY")
        return Spec(name, "openai", model, url, "OPENAI_API_KEY", price, thinks, most)
    if provider.startswith("ollama") and not price:
        price = None if "cloud" in name else FREE
    model = name if slash or known else f"{provider}/{name}"
    return Spec(name, "litellm", model, _provider_endpoint(provider), "", price, thinks, most)


def _url(url: str, key_variable: str) -> str:
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or " " in url:
        raise InputError("the server's address is not a URL such as http://localhost:8000/v1")
    if "@" in parts.netloc or parts.query:
        # A model's name goes into every row, and so would a secret inside it.
        raise InputError(f"a server's URL cannot hold a password or a query. Put the key in {key_variable}")
    return url.rstrip("/").removesuffix("/chat/completions")


def _provider_endpoint(provider: str) -> str:
    stem = (
        "HF" if provider == "huggingface" else re.split("[_-]", provider.removeprefix("text-completion-"))[0]
    )
    redirects = sorted(
        f"{variable}={value}"
        for variable, value in os.environ.items()
        if stem.upper() in variable and _ENDPOINT_VARIABLE.search(variable)
    )
    return " ".join([provider, *redirects])
