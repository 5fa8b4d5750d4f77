"""How every benchmark ends: a table for people, then one JSON object as the last line."""

import json
from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    key: str
    value: float
    meaning: str
    at_most: float | None = None
    at_least: float | None = None

    @property
    def verdict(self) -> str:
        if self.at_most is not None:
            return f"at most {self.at_most:g}: {'met' if self.value <= self.at_most else 'MISSED'}"
        if self.at_least is not None:
            return f"at least {self.at_least:g}: {'met' if self.value >= self.at_least else 'MISSED'}"
        return ""


def print_results(figures: list[Figure], **details: object) -> None:
    rows = [("key", "value", "target", "meaning")]
    rows += [(figure.key, f"{round(figure.value, 3):g}", figure.verdict, figure.meaning) for figure in figures]
    widths = [max(len(row[column]) for row in rows) for column in range(3)]
    for key, value, verdict, meaning in rows:
        print(f"{key:<{widths[0]}}  {value:>{widths[1]}}  {verdict:<{widths[2]}}  {meaning}")
    print(json.dumps({figure.key: round(figure.value, 4) for figure in figures} | details))
