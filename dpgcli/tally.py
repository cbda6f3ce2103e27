"""What became of a run's rows."""

from collections import Counter
from dataclasses import dataclass, field

from dpgcli.records import Row


@dataclass
class Tally:
    rows: int = 0
    failed: int = 0
    cut_off: int = 0
    judged: int = 0
    invalid: int = 0
    fallbacks: Counter[str] = field(default_factory=Counter)

    def add(self, row: Row) -> None:
        self.rows += 1
        self.failed += "error" in row
        self.cut_off += bool(row.get("cut_off"))
        self.judged += bool(row.get("rounds") or row.get("ratings") or row.get("winner") not in (None, "tie"))
        self.invalid += row.get("winner") == "invalid" or None in row.get("ratings", {}).values()
        if row.get("fallback"):
            self.fallbacks[str(row["fallback"])] += 1
