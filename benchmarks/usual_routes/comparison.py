"""dbmine's timing beside a route's, and how the two are printed."""

from typing import NamedTuple

KINDS = ("usual", "wide", "groups")
HEADER = "| Function | The usual route | Usual | Wide | Groups |\n|---|---|---|---|---|"


class Timing(NamedTuple):
    seconds: float
    megabytes: float
    rows: int | None
    """None if the query was stopped."""


class RouteTiming(NamedTuple):
    route: str
    seconds: float
    rows: int | None
    """None if the route was stopped, and then `seconds` is a lower bound."""


class Comparison(NamedTuple):
    ours: Timing
    theirs: RouteTiming | None

    @property
    def speed_up(self):
        return self.theirs.seconds / self.ours.seconds if self.theirs else None

    @property
    def agrees(self):
        return not self.theirs or None in (self.ours.rows, self.theirs.rows) or self.ours.rows == self.theirs.rows

    def describe(self, with_seconds):
        if not self.agrees:
            return f"DISAGREE: {self.ours.rows} rows against {self.theirs.rows}"
        bound = "> " if self.theirs.rows is None else ""
        text = bound + _figure(self.speed_up) + (" missed" if self.speed_up < 1 else "")
        return text + (f" ({self.ours.seconds:.3g}, {bound}{self.theirs.seconds:.3g})" if with_seconds else "")


def _figure(ratio):
    return f"{ratio:.2g}" if ratio < 1 else f"{ratio:.1f}" if ratio < 10 else f"{ratio:.0f}"


def table_row(name, sizes, with_seconds=False):
    """`sizes` holds, for each size, the comparisons by kind."""
    by_kind = [[own[kind] for own in sizes if kind in own and own[kind].theirs] for kind in KINDS]
    route = by_kind[0][0].theirs.route if by_kind[0] else ""
    cells = [" / ".join(each.describe(with_seconds) for each in own) for own in by_kind]
    return f"| {' | '.join([f'`{name}`', route, *cells])} |"
