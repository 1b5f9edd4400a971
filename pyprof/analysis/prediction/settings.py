"""The settings that predictions are compared over: the GPU, how many of them, and a script's swept arguments."""

from typing import NamedTuple


class Setting(NamedTuple):
    device: str
    gpus: int = 1
    swept: tuple[tuple[str, str], ...] = ()  # each argument's name and value

    @property
    def hardware(self) -> str:
        return self.device if self.gpus == 1 else f"{self.gpus:,} x {self.device}"

    def __str__(self) -> str:
        return ", ".join([self.hardware, *(f"{name}={value}" for name, value in self.swept)])


class Failure(NamedTuple):
    """A setting that has no prediction."""

    setting: Setting
    reason: str
