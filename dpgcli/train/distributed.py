"""Where the gradient goes: one process's optimizer, or DeepSpeed's over many. The loop sees no difference."""

import json
import math
import os
from collections.abc import Callable, Iterable
from datetime import timedelta
from pathlib import Path
from typing import Any, Protocol, TypeVar

import torch
from torch import Tensor, nn

from dpgcli.models.local import loading
from dpgcli.train.settings import TrainSettings

T = TypeVar("T")


class Trained(nn.Module):
    """Only the trained weights, so that the frozen ones are never cast, broadcast or saved."""

    def __init__(self, parameters: Iterable[nn.Parameter]) -> None:
        super().__init__()
        self.weights = nn.ParameterList(parameters)

    def forward(self, loss: Callable[[], Tensor]) -> Tensor:
        return loss()


class Ranks(Protocol):
    rank: int
    size: int
    device: torch.device

    def gather(self, value: T) -> list[T]:
        """Every rank's `value`, on every rank."""
        ...

    def attach(self, trained: Trained) -> None: ...

    def backward(self, loss: Callable[[], Tensor], last: bool) -> None:
        """Add to the gradient, which is summed over calls and ranks. Every rank must call equally often."""
        ...

    def step(self, rate: float) -> float:
        """Update the weights, unless the gradient is not finite. Returns its norm."""
        ...

    def save(self, folder: Path) -> None: ...

    def load(self, folder: Path) -> None: ...


def _adam(trained: Trained, rate: float) -> torch.optim.AdamW:
    return torch.optim.AdamW(trained.parameters(), rate, betas=(0.9, 0.95), weight_decay=0.0)


class SingleProcess:
    rank, size = 0, 1

    def __init__(self, config: TrainSettings) -> None:
        self._config = config
        device = loading.pick_device()
        self.device = torch.device("cuda:0") if device == torch.device("cuda") else device

    def gather(self, value: T) -> list[T]:
        return [value]

    def attach(self, trained: Trained) -> None:
        self._trained, self._optimizer = trained, _adam(trained, self._config.rate)

    def backward(self, loss: Callable[[], Tensor], last: bool) -> None:
        loss().backward()

    def step(self, rate: float) -> float:
        norm = float(nn.utils.clip_grad_norm_(self._trained.parameters(), self._config.max_grad_norm))
        self._optimizer.param_groups[0]["lr"] = rate
        if math.isfinite(norm):
            self._optimizer.step()
        self._optimizer.zero_grad()
        return norm

    def save(self, folder: Path) -> None:
        torch.save([self._trained.state_dict(), self._optimizer.state_dict()], folder / "learner.pt")

    def load(self, folder: Path) -> None:
        weights, moments = torch.load(folder / "learner.pt", map_location="cpu", weights_only=True)
        self._trained.load_state_dict(weights)
        self._optimizer.load_state_dict(moments)


class DeepSpeedZero:
    """DeepSpeed ZeRO: the optimizer's state and the gradient are split over the ranks."""

    def __init__(self, config: TrainSettings) -> None:
        on_gpu = loading.pick_device().type == "cuda"
        os.environ["DS_ACCELERATOR"] = "cuda" if on_gpu else "cpu"
        import deepspeed

        # Building this extension takes over a minute, and it leaves files in shared memory.
        deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
        self._deepspeed, self._config = deepspeed, config
        self.rank, self.size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
        self.device = torch.device(f"cuda:{os.environ['LOCAL_RANK']}" if on_gpu else "cpu")
        if on_gpu:
            torch.cuda.set_device(self.device)
        deepspeed.init_distributed(
            "nccl" if on_gpu else "gloo",
            init_method=os.environ.get("DPG_RENDEZVOUS"),
            auto_mpi_discovery=False,
            rank=self.rank,
            world_size=self.size,
        )
        # A rank waits here while another waits for a slow responder.
        self._group = torch.distributed.new_group(backend="gloo", timeout=timedelta(hours=6))

    def gather(self, value: T) -> list[T]:
        values = [value] * self.size
        torch.distributed.all_gather_object(values, value, self._group)
        return values

    def attach(self, trained: Trained) -> None:
        config, dtype = self._config, next(trained.parameters()).dtype
        theirs = json.loads(Path(config.deepspeed_config).read_bytes()) if config.deepspeed_config else {}
        offload = {"offload_optimizer": {"device": "cpu"}} if config.offload else {}
        settings: dict[str, Any] = {
            "gradient_clipping": config.max_grad_norm,
            "zero_force_ds_cpu_optimizer": False,
            **theirs,
            "zero_optimization": {
                "stage": 2,
                "reduce_bucket_size": 10**7,
                **offload,
                **theirs.get("zero_optimization", {}),
            },
            "bf16": {"enabled": dtype == torch.bfloat16, "check_grad_overflow": True},
            "fp16": {"enabled": dtype == torch.float16},
            "train_micro_batch_size_per_gpu": 1,
            "gradient_accumulation_steps": 1,
        }
        for ours in ("train_batch_size", "optimizer", "scheduler"):
            settings.pop(ours, None)
        self._engine = self._deepspeed.initialize(
            model=trained, optimizer=_adam(trained, config.rate), config=settings
        )[0]

    def backward(self, loss: Callable[[], Tensor], last: bool) -> None:
        self._engine.set_gradient_accumulation_boundary(last)
        self._engine.backward(self._engine(loss) * self.size)  # DeepSpeed averages over the ranks
        if not last:
            self._engine.step()  # only counts the micro-batch

    def step(self, rate: float) -> float:
        for group in self._engine.optimizer.param_groups:
            group["lr"] = rate
        self._engine.step()
        return (
            float(self._engine.get_global_grad_norm() or 0) if self._engine.was_step_applied() else math.nan
        )

    def save(self, folder: Path) -> None:
        self._engine.save_checkpoint(folder, "learner", save_latest=False)

    def load(self, folder: Path) -> None:
        if self._engine.load_checkpoint(folder, "learner")[0] is None:
            raise FileNotFoundError(f"{folder} holds no DeepSpeed checkpoint")
