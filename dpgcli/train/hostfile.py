"""DeepSpeed's list of machines."""

import re
from pathlib import Path

from dpgcli.errors import InputError


def hosts(hostfile: str) -> dict[str, int]:
    try:
        lines = Path(hostfile).read_text(encoding="utf-8-sig").split("\n")
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {hostfile}: {error}") from None
    slots = {}
    for number, line in enumerate(map(str.strip, lines), 1):
        if line and not line.startswith("#"):
            if not (host := re.fullmatch(r"(\w[\w.-]*)\s+slots=([1-9]\d{0,3})", line)):
                raise InputError(f"{hostfile}, line {number}: write each machine as NAME slots=N")
            slots[host[1]] = int(host[2])
    if not slots:
        raise InputError(f"{hostfile} names no machine")
    return slots
