"""The first rank's record of a run: JSONL, TensorBoard, and which evaluation was the best."""

from torch.utils.tensorboard import SummaryWriter

from dpgcli.files.run_folder import RunFolder
from dpgcli.records import Json


class MetricsLog:
    def __init__(self, folder: RunFolder, resumed_at: int | None) -> None:
        folder.rewind(resumed_at)
        self._folder = folder
        self._evaluations = [row for row in folder.logged("metrics") if row["kind"] == "eval"]
        again_from = 0 if resumed_at is None else resumed_at + 1
        self._board = SummaryWriter(str(folder.path / "tensorboard"), purge_step=again_from)

    def evaluated(self, step: int) -> bool:
        return any(row["step"] == step for row in self._evaluations)

    def is_best(self, evaluation: Json, samples: list[Json]) -> bool:
        """Whether a policy is at least as good as the best so far. `samples` are its held-out rollouts.

        Rewards are compared on the prompts that have one for both, so failed rollouts favour neither.
        """
        if not (best := next((row for row in reversed(self._evaluations) if row["best"]), None)):
            return True
        if evaluation.get("loss") is not None:
            return bool(evaluation["loss"] <= best["loss"])
        theirs = {
            row["id"]: row["reward"] for row in self._folder.logged("samples") if row["step"] == best["step"]
        }
        pairs = [(row["reward"], theirs.get(row["id"])) for row in samples]
        gains = [ours - other for ours, other in pairs if ours is not None and other is not None]
        return sum(gains) >= 0 if gains else best.get("reward") is None

    def log(self, row: Json) -> None:
        self._folder.log("metrics", [row])
        if row["kind"] == "eval":
            self._evaluations.append(row)
        for name, value in row.items():
            if isinstance(value, float):
                self._board.add_scalar(f"{row['kind']}/{name}", value, row["step"])
        self._board.flush()
