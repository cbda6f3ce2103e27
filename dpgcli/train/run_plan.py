"""What a training run is going to do, for either kind of training."""

from dataclasses import dataclass

from dpgcli.errors import InputError
from dpgcli.files.run_folder import RunFolder
from dpgcli.records import Json
from dpgcli.train.data import Data
from dpgcli.train.settings import ADJUSTABLE, TrainSettings, configure


@dataclass(frozen=True)
class Plan:
    config: TrainSettings
    row: Json  # as it is stored in the run's folder
    prompts: Data | None = None  # None once the folder holds the prompts

    def write(self, folder: RunFolder) -> None:
        if self.prompts:
            for part in ("train", "held_out", "test"):
                folder.write_prompts(part, getattr(self.prompts, part))
        folder.write_plan(self.row)


def resumed_settings(folder: RunFolder, changes: Json) -> TrainSettings:
    """The settings of the run in `folder` with `changes`, unless those would make it another run."""
    stored = folder.plan()["config"]
    config = configure(stored | changes)
    for name, value in config.stored().items():
        if name not in ADJUSTABLE and value != stored.get(name, value):
            raise InputError(f"{folder.path} was started with {name} = {stored[name]!r}, which cannot change")
    return config
