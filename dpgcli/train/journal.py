"""The first rank's record of a run: JSONL, TensorBoard, and which evaluation was the best."""

import math

from torch.utils.tensorboard import SummaryWriter

from dpgcli.records import Row
from dpgcli.train.folder import RunFolder


def _merit(evaluation: Row) -> float:
    if evaluation.get("loss") is not None:
        return -float(evaluation["loss"])
    return -math.inf if evaluation.get("reward") is None else float(evaluation["reward"])


class Journal:
    def __init__(self, folder: RunFolder, resumed_at: int | None) -> None:
        folder.rewind(resumed_at)
        self._folder = folder
        self._evaluations = [row for row in folder.logged("metrics") if row["kind"] == "eval"]
        again_from = 0 if resumed_at is None else resumed_at + 1
        self._board = SummaryWriter(str(folder.path / "tensorboard"), purge_step=again_from)

    def evaluated(self, step: int) -> bool:
        return any(row["step"] == step for row in self._evaluations)

    def is_best(self, evaluation: Row) -> bool:
        """On a tie, and with no held-out prompts, the later policy is taken."""
        return all(_merit(evaluation) >= _merit(earlier) for earlier in self._evaluations)

    def log(self, row: Row) -> None:
        self._folder.log("metrics", [row])
        if row["kind"] == "eval":
            self._evaluations.append(row)
        for name, value in row.items():
            if isinstance(value, float):
                self._board.add_scalar(f"{row['kind']}/{name}", value, row["step"])
        self._board.flush()
