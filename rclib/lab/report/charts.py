"""The summary's pictures, as numbers for charts.html to draw.

Positions are percentages of a plot's width, so a picture fits any screen while its text keeps
its size.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rclib.lab.analysis.intervals import Estimate

# The kinds of mark. Each has a shape and a colour of its own.
OURS, EXTENSION, PUBLISHED = "ours", "extension", "published"

TICK_STEPS = (0.5, 1, 2, 5, 10, 20, 50, 100)
MOST_STEPS = 5  # so that the labels of the ticks fit a phone


class Mark(NamedTuple):
    kind: str
    estimate: Estimate


class DotRow(NamedTuple):
    """A row with no marks is the heading of those below it."""

    label: str
    marks: Sequence[Mark] = ()
    remark: str = ""


class Axis:
    """A linear scale that holds some values, with ticks at round numbers."""

    def __init__(self, values: Sequence[float]) -> None:
        margin = max(0.05 * (max(values) - min(values)), 0.5)
        self.low = min(values) - margin
        self.high = max(values) + margin
        step = next(step for step in TICK_STEPS if self.high - self.low <= MOST_STEPS * step)
        first = math.ceil(self.low / step)
        last = math.floor(self.high / step)
        self.ticks = [i * step for i in range(first, last + 1)]

    def percent(self, value: float) -> float:
        return round(100 * (value - self.low) / (self.high - self.low), 2)


@dataclass
class DotPlot:
    """A row for each thing measured, with a dot and an interval for each estimate of it."""

    caption: str
    rows: Sequence[DotRow]
    legend: dict[str, str]  # what each kind of mark means
    is_difference: bool = False
    reference: float | None = None  # where a dashed line is drawn

    def __post_init__(self) -> None:
        marks = [mark for row in self.rows for mark in row.marks]
        values = [number for mark in marks for number in mark.estimate]
        if self.reference is not None:
            values.append(self.reference)
        self.axis = Axis(values)
        kinds = {mark.kind for mark in marks}
        self.legend = {kind: text for kind, text in self.legend.items() if kind in kinds}


class Point(NamedTuple):
    size: int
    estimate: Estimate


class Curve(NamedTuple):
    name: str
    kind: str
    points: Sequence[Point]


@dataclass
class LinePlot:
    """Accuracy against the size of the training set, which is on a logarithmic scale."""

    caption: str
    curves: Sequence[Curve]

    def __post_init__(self) -> None:
        points = [point for curve in self.curves for point in curve.points]
        self.axis = Axis([number for point in points for number in point.estimate])
        self.smallest = min(point.size for point in points)
        self.largest = max(point.size for point in points)

    def x(self, size: int) -> float:
        return round(100 * math.log(size / self.smallest, self.largest / self.smallest), 2)

    def y(self, accuracy: float) -> float:
        return round(100 - self.axis.percent(accuracy), 2)

    @property
    def size_ticks(self) -> list[int]:
        """The ends, and the size that is midway between them on this scale."""
        middle = math.sqrt(self.smallest * self.largest)
        return [self.smallest, round(float(f"{middle:.2g}")), self.largest]


def in_digits(number: float, is_difference: bool = False) -> str:
    has_sign = is_difference and round(number, 1) != 0
    return format(number, "+.1f" if has_sign else "z.1f").replace("-", "−")


def in_figures(estimate: Estimate, is_difference: bool = False, decimals: int = 1) -> str:
    """Such as `73.6 [72.1, 75.1]`, with true minus signs. An exact figure has no interval."""
    if estimate.low == estimate.high:
        return in_digits(estimate.value, is_difference)
    sign = "+" if is_difference else ""
    text = f"{estimate:{sign}.{decimals}f}"
    return text.replace("-", "−").replace(", ", ",\N{NO-BREAK SPACE}")
