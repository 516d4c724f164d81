"""How mcxt's figure in a row stands against the peers', for the tables and the targets alike."""

from .allocators import BARE_BUMP, PEERS, POSTGRESQL
from .comparison import Derived
from .tasks import BIG_CONTEXT

# The bare bump can't grow or free, so it is a floor and no rival.
REAL_PEERS = tuple(peer for peer in PEERS if peer != BARE_BUMP.name)

_SPARE_MB = 16
_OVER_LEANEST = 1.25


def _best_peer(values: dict[str, float]) -> float | None:
    return min((values[peer] for peer in REAL_PEERS if peer in values), default=None)


def over_best_peer(_row: str, values: dict[str, float]) -> float | None:
    best = _best_peer(values)
    return values["mcxt"] / best if best and "mcxt" in values else None


def speed_over(peer: str) -> Derived:
    return lambda _row, values: (
        values[peer] / values["mcxt"] if peer in values and values.get("mcxt") else None
    )


def allowed_megabytes(row: str, values: dict[str, float]) -> float | None:
    """No peer gives the big context back, so that row's allowance does not follow theirs."""
    if row == BIG_CONTEXT:
        return _SPARE_MB
    leanest = _best_peer(values)
    return None if leanest is None else _OVER_LEANEST * leanest + _SPARE_MB


AGAINST_BEST: dict[str, Derived] = {"mcxt / best peer": over_best_peer}
AGAINST_POSTGRESQL = {"PostgreSQL / mcxt": speed_over(POSTGRESQL.name)} | AGAINST_BEST
