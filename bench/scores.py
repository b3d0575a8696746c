"""A scoreboard's entries, and the CSV file that holds them."""

import csv
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

CONTENDERS = ["pto", "floor", "eager", "compile", "triton", "cudnn", "plain", "library"]
# These are pto too: "plain" is the manual's product, and "library" a derivative or a loop
# written by hand.
NOT_PEERS = {"pto", "floor", "plain", "library"}
COLUMNS = ["kernel", "shape", "type", "layout", "work"]


@dataclass
class Score:
    kernel: str
    shape: tuple[int, ...]
    type: str
    layout: str
    work: int
    """The bytes that a row kernel must move, or a product's floating-point operations."""
    seconds: dict[str, float]

    def ratio(self, contender: str) -> float:
        """The contender's time over pto's."""
        return self.seconds[contender] / self.seconds["pto"]

    @property
    def best_peer(self) -> str | None:
        return min(self.seconds.keys() - NOT_PEERS, key=self.ratio, default=None)

    def __str__(self) -> str:
        title = f"{self.kernel} {' x '.join(map(str, self.shape))} {self.type} {self.layout}"
        ratios = (f"{name} {self.ratio(name):.2f}" for name in self.seconds if name != "pto")
        return f"{title:<62}{1e6 * self.seconds['pto']:9.1f} us  {'  '.join(ratios)}"


def save(scores: Iterable[Score], path: Path) -> None:
    """Times are in microseconds."""
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, COLUMNS + CONTENDERS, lineterminator="\n")
        writer.writeheader()
        for score in scores:
            row = {column: getattr(score, column) for column in COLUMNS}
            row["shape"] = "x".join(map(str, score.shape))
            writer.writerow(row | {name: f"{1e6 * s:.2f}" for name, s in score.seconds.items()})


def load(path: Path) -> list[Score]:
    with path.open(newline="") as file:
        return [
            Score(
                row["kernel"],
                tuple(map(int, row["shape"].split("x"))),
                row["type"],
                row["layout"],
                int(row["work"]),
                {name: float(row[name]) / 1e6 for name in CONTENDERS if row.get(name)},
            )
            for row in csv.DictReader(file)
        ]
