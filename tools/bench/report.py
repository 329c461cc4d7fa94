"""From samples to medians, spread and a verdict, as data and as a table."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from row import Row, Sample


@dataclass(frozen=True)
class Figure:
    median: float
    low: float  # the quartiles, between which half of the samples lie
    high: float
    samples: Sequence[float]

    @staticmethod
    def of(samples: Sequence[float]) -> "Figure":
        if len(samples) == 1:
            return Figure(samples[0], samples[0], samples[0], samples)
        low, median, high = statistics.quantiles(samples, method="inclusive")
        return Figure(median, low, high, samples)

    def text(self, unit: str) -> str:
        spread = f" ({self.low:.2f}-{self.high:.2f})" if len(self.samples) > 1 else ""
        return f"{self.median:.2f} {unit}{spread}"


@dataclass(frozen=True)
class Result:
    name: str
    work: str
    unit: str
    peer: str | None
    ours: Figure
    theirs: Figure | None
    ratio: float | None
    others: Mapping[str, Figure]
    target: float | None
    met: bool | None  # None where the work was scaled down, or the peer can't run here

    @staticmethod
    def of(row: Row, samples: Sequence[Sample], judge: bool) -> "Result":
        ours = Figure.of([sample.ours for sample in samples])
        peers = [sample.theirs for sample in samples if sample.theirs is not None]
        theirs = Figure.of(peers) if peers else None
        ratio = ours.median / theirs.median if theirs else None
        others = {name: Figure.of([sample.others[name] for sample in samples])
                  for name in samples[0].others}
        judged = ratio if row.peer else ours.median
        met = (judged <= row.target
               if judge and judged is not None and row.target is not None else None)
        return Result(row.name, row.work, row.unit, row.peer, ours, theirs, ratio, others,
                      row.target, met)

    def cells(self) -> list[str]:
        return [
            self.name, self.work, str(len(self.ours.samples)), self.ours.text(self.unit),
            f"{self.peer}: {self.theirs.text(self.unit)}" if self.theirs else "",
            "" if self.ratio is None else f"{self.ratio:.2f}x",
            "" if self.target is None
            else f"<= {self.target:g}" + ("x" if self.peer else f" {self.unit}"),
            {True: "met", False: "MISSED", None: ""}[self.met],
            "; ".join(f"{name}: {figure.median:.2f}" for name, figure in self.others.items()),
        ]


def table(results: Sequence[Result]) -> str:
    heading = ["ROW", "WORK", "ROUNDS", "JOBFS: MEDIAN (QUARTILES)", "PEER", "RATIO", "TARGET", "",
               "ALSO"]
    lines = [heading, *(result.cells() for result in results)]
    widths = [max(map(len, column)) for column in zip(*lines)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
