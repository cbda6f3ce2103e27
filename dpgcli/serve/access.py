"""Who may use the server, since every request spends the operator's key."""

import hmac
import ipaddress
from collections.abc import Mapping
from urllib.parse import urlsplit

from dpgcli.errors import InputError

KEY_VARIABLE = "DPG_SERVE_KEY"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def check_access(headers: Mapping[str, str], key: str) -> None:
    """Raise unless the request has the server's key or, if there is none, comes from a local program."""
    if key:
        given = headers.get("authorization", "").partition(" ")[2].strip()
        if not hmac.compare_digest(given.encode(), key.encode()):
            raise InputError(f"send the server's {KEY_VARIABLE} as the API key", 401)
        return
    # Any web page can make the user's browser post to loopback, and can point its own name at it. The browser
    # then gives the page away in one of these headers.
    try:
        host = urlsplit(f"//{headers.get('host', '')}").hostname or ""
    except ValueError:
        host = ""
    if "origin" in headers or not is_loopback(host):
        raise InputError(
            f"requests from a web page or for another host need the server to have a {KEY_VARIABLE}", 403
        )
