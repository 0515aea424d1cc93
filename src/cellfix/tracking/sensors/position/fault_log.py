"""The spells in which a receiver's fixes were set aside, as findings."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from cellfix.tracking import params
from cellfix.tracking.findings import Finding


@dataclass(eq=False)
class _Spell:
    from_s: float
    length_s: float = 0.0
    metre_seconds: float = 0.0


@dataclass(eq=False)
class FaultLog:
    """Spells long enough to name are summed, by receiver and kind of fault."""

    _open: dict[tuple[str, str], _Spell] = field(default_factory=dict)
    _named: dict[tuple[str, str], _Spell] = field(default_factory=dict)

    def note(self, source: str, kind: str, from_s: float, elapsed_s: float, faulty: float, away_m: float) -> None:
        """One fix, with the chance that it is faulty."""
        key = source, kind
        if faulty < 0.5:
            self._open = {other: spell for other, spell in self._open.items() if other[0] != source}
        elif faulty > params.NAMED_ABOVE:
            spell = self._open.setdefault(key, _Spell(from_s))
            spell.length_s += elapsed_s
            spell.metre_seconds += elapsed_s * away_m
            if spell.length_s >= params.NAMED_FAULT_S:
                self._open[key] = self._named.setdefault(key, spell)

    def findings(self) -> Iterator[Finding]:
        for (_, kind), spell in self._named.items():
            if kind == "frozen":
                yield Finding("frozen-fixes", "GNSS frozen", spell.from_s)
            else:
                away_m = spell.metre_seconds / spell.length_s
                text = f"fixes about {away_m:.0f} m from where the other evidence puts the device, at times"
                yield Finding("contradicted-fixes", text, spell.from_s, away_m)
