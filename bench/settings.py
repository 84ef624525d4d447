"""What a benchmark is asked to do."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from inputs import Inputs


@dataclass
class Settings:
    page: Path
    inputs: Inputs
    asked_models: list[str] | None
    asked_sizes: list[int] | None
    asked_rounds: int | None

    def models(self, *usual: str) -> Sequence[str]:
        return self.asked_models or usual

    def sizes(self, *usual: int) -> Sequence[int]:
        return self.asked_sizes or usual

    def rounds(self, usual: int = 1) -> int:
        return self.asked_rounds or usual
