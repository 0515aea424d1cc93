"""Naming transmitters, as far as a log does: technology, carrier, cell and beam."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cellfix.maps.reports import UNKNOWN, Reports

FIELDS = ("rat", "arfcn", "pci", "cell_id", "ssb")
RAT, ARFCN, PCI, CELL_ID, SSB = range(len(FIELDS))
Name = tuple[int, int, int, int, int]
_MOST_REMEMBERED = 200_000
_REPORTS_AT_ONCE = 250_000


class Match(NamedTuple):
    """The map's transmitters that a report could be from."""

    candidates: tuple[int, ...]
    carrier: int  # the map's row for the report's own carrier, or UNKNOWN


class Transmitters:
    """Sorted rows of FIELDS. Each carrier has a row with no cell, which counts its scans and comes before its cells.

    A PCI that is used again elsewhere is one transmitter that is heard in several places.
    """

    def __init__(self, rows: NDArray[np.int64]) -> None:
        self.rows = rows
        self._matches: dict[Name, Match] = {}

    @classmethod
    def of(cls, logs: Sequence[Reports], *others: Transmitters) -> Transmitters:
        """All that these logs and other tables name."""
        tables = [part.unique() for reports in logs for part in _tables(reports)] + [other._table for other in others]
        named = pl.concat(tables)
        carriers = named.with_columns(pl.lit(UNKNOWN, pl.Int64).alias(name) for name in FIELDS[PCI:])
        return cls(np.ascontiguousarray(pl.concat([named, carriers]).unique().sort(FIELDS).to_numpy()))

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def _table(self) -> pl.DataFrame:
        return pl.DataFrame(self.rows, FIELDS, orient="row")

    def numbers(self, named: Reports | Transmitters) -> NDArray[np.int32]:
        """The row of each report, or of each row of another table. All must be here."""
        numbered = self._table.with_row_index()
        tables = [named._table] if isinstance(named, Transmitters) else _tables(named)
        joined = (table.join(numbered, FIELDS, "left", maintain_order="left")["index"] for table in tables)
        return np.concatenate([each.cast(pl.Int32).to_numpy() for each in joined])

    @cached_property
    def carrier(self) -> NDArray[np.int32]:
        """Each transmitter's carrier's row."""
        return self._first_with_same(PCI)

    @cached_property
    def cell(self) -> NDArray[np.int32]:
        """The row of the first beam of each transmitter's cell."""
        return self._first_with_same(SSB)

    @cached_property
    def family(self) -> NDArray[np.int32]:
        """[transmitter, (carrier, cell)]."""
        return np.stack([self.carrier, self.cell], axis=-1)

    @property
    def count(self) -> int:
        """How many rows are not carriers."""
        return int((self.carrier != np.arange(len(self))).sum())

    def _first_with_same(self, fields: int) -> NDArray[np.int32]:
        first = np.diff(self.rows[:, :fields], axis=0, prepend=-2).any(axis=1)
        return np.maximum.accumulate(np.where(first, np.arange(len(self)), 0)).astype(np.int32)

    @cached_property
    def _by_identity(self) -> dict[tuple[int, int, int], list[int]]:
        index = defaultdict(list)
        for row, name in enumerate(self.rows.tolist()):
            for identity in (PCI, CELL_ID) if self.carrier[row] != row else (ARFCN,):
                index[name[RAT], identity, name[identity]].append(row)
        return dict(index)

    def match(self, name: Name) -> Match:
        """Those that share the report's PCI or identity, and differ in no field that both have."""
        if (found := self._matches.get(name)) is None:
            index, rat = self._by_identity, name[RAT]
            shared = [index.get((rat, field, name[field]), []) for field in (PCI, CELL_ID) if name[field] != UNKNOWN]
            rows = np.array(sorted(set().union(*shared)), int)
            theirs, ours = self.rows[rows], np.array(name)
            agree = ((theirs == ours) | (theirs == UNKNOWN) | (ours == UNKNOWN)).all(axis=1)
            found = Match(tuple(rows[agree].tolist()), index.get((rat, ARFCN, name[ARFCN]), [UNKNOWN])[0])
            if len(self._matches) < _MOST_REMEMBERED:
                self._matches[name] = found
        return found


def _tables(reports: Reports) -> Iterator[pl.DataFrame]:
    for start in range(0, max(len(reports), 1), _REPORTS_AT_ONCE):
        yield pl.DataFrame({name: getattr(reports, name)[start : start + _REPORTS_AT_ONCE] for name in FIELDS}).cast(
            pl.Int64
        )
