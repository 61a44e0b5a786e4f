"""Everything measured: one value a round for each bed, contender, figure and size."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import median

from common import Problem


@dataclass
class Samples:
    versions: dict[str, str] = field(default_factory=dict)
    series: dict[str, list[float]] = field(default_factory=dict)  # by "bed contender figure size"
    failures: list[str] = field(default_factory=list)

    def add(self, bed: str, contender: str, figure: str, size: int, value: float) -> None:
        self.series.setdefault(f"{bed} {contender} {figure} {size}", []).append(value)

    def values(self, bed: str, contender: str, figure: str, size: int) -> list[float]:
        return self.series.get(f"{bed} {contender} {figure} {size}", [])

    def medians_by_size(self, bed: str, contender: str, figure: str) -> dict[int, float]:
        start = f"{bed} {contender} {figure} "
        return dict(sorted((int(key.removeprefix(start)), median(values))
                           for key, values in self.series.items() if key.startswith(start)))

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1) + "\n", encoding="utf-8")

    @classmethod
    def load(cls, paths: list[Path]) -> "Samples":
        merged = cls()
        for path in paths:
            try:
                one = cls(**json.loads(path.read_text(encoding="utf-8-sig")))
                merged.versions |= one.versions
                merged.failures += one.failures
                for key, values in one.series.items():
                    bed, contender, figure, size = key.split()
                    for value in values:
                        merged.add(bed, contender, figure, int(size), float(value))
            except (ValueError, TypeError, AttributeError) as error:
                raise Problem(f"{path} is not a samples.json of this tool: {error}") from error
        return merged
