"""Which columns of a log belong to which transmitter: one row of a drive test can hold a dozen."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from cellfix.formats.options import ReadOptions
from cellfix.formats.tables.headers import SPELLINGS, Columns, Wanted, find_columns, normalise
from cellfix.maps.reports import LTE, NR, UNKNOWN

PLAIN = "table"
CELL_FIELDS = ("rat", "pci", "cell_id", "ssb", "arfcn", "rsrp_dbm", "beam_type", "serving")
_ANCHOR = {
    "pci": ("lte pci, pci lte, lte serving pci, 4g pci, lte physical cell id",),
    "cell_id": ("lte eci, lte cell id", "eci"),
    "arfcn": ("lte earfcn", "earfcn"),
    "rsrp_dbm": ("lte rsrp, lte serving rsrp, 4g rsrp",),
}
_GNETTRACK = SPELLINGS | {"pci": ("psc", "pci"), "rsrp_dbm": ("level", "rsrp"), "node": ("node",)}
_GNETTRACK_NEIGHBOUR = {"ntech": "rat", "ncell": "pci", "narfcn": "arfcn", "nrxlev": "rsrp_dbm"}
_XCAL = re.compile(
    r"(5g|lte)kpi(pcell|scell\d+)(?:rf)?(serving|bestbeam|neighbou?rtop\d+|)"
    r"(?:(?P<pci>pci)|(?P<ssb>ssbidx)|(?P<arfcn>nrarfcn|earfcndl)|(?P<rsrp_dbm>(?:ss)?rsrp(?:dbm)?))"
)
_ROMES = re.compile(
    r"(5G NR|LTE) UE_(?!.*SCell).*?(?:(\d+)\. |[_ ])"
    r"(?:(?P<pci>PCI)|(?P<ssb>SSB ?(?:Idx|Index))|(?P<arfcn>(?:NR-|E)ARFCN)|(?P<rsrp_dbm>(?:SS-)?RSRP))"
    r"(?:\[[\w-]+\])?(?: \[dBm\])? : \[(?P<phone>\d+)\]"
)


@dataclass(frozen=True)
class Slot:
    """The columns of one transmitter."""

    columns: Columns
    rat: int = UNKNOWN  # where the headers say
    usual_rat: int = NR  # where nothing says
    serving: bool = True
    held: bool = False  # its identity comes on rows of its own, and holds until the next
    phone: str = ""  # in a file that has a set of columns for each


@dataclass(frozen=True)
class Layout:
    """A tool's way of setting out a log."""

    format: str
    slots: list[Slot]
    columns: Columns = field(default_factory=dict)  # others that only this tool has


def slot_column(name: str, number: int) -> str:
    """Our name for a column of the slot with this number."""
    return f"{name} {number}" if number else name


@dataclass(frozen=True)
class WantedLog(Wanted):
    """Besides the named columns, those of every transmitter."""

    def columns(self, cells: Sequence[str]) -> Columns:
        layout = find_layout(cells, self.options)
        of_slots = {
            slot_column(name, number): places
            for number, slot in enumerate(layout.slots)
            for name, places in slot.columns.items()
        }
        others = [name for name in self.names if name not in CELL_FIELDS]
        return find_columns(cells, others, self.options) | layout.columns | of_slots

    def missing(self, columns: Columns) -> list[str]:
        return super().missing(columns) + ([] if _names_cell(columns) else ["pci", "cell_id"])


def find_layout(headers: Sequence[str], options: ReadOptions) -> Layout:
    """The first slot has the columns that the user named, or else the NR serving cell's."""
    names = list(map(normalise, headers))
    if "operatorname" in names and {"networktech", "networkmode"} & set(names):
        return Layout("G-NetTrack log", _gnettrack_slots(headers, names, options))
    slots = _plain_slots(headers, names, options)
    if {"devicetime", "groupnumber"} <= set(names):
        return Layout("Network Survey log", slots, find_columns(headers, ["mission id", "group number"]))
    if xcal := _xcal_slots(names):
        own_is_listed = any(slot.rat == NR and slot.serving for slot in xcal)
        first = [replace(slot, rat=NR) for slot in slots[:1] if own_is_listed]
        layout = Layout("XCAL export", first + [slot for slot in xcal if not (slot.rat == NR and slot.serving)])
        return layout if first or not slots else replace(layout, slots=slots + layout.slots)
    if not slots and (romes := _romes_slots(headers)):
        return Layout("ROMES phone export", romes)
    return Layout(PLAIN, slots)


def _names_cell(columns: Columns) -> bool:
    return "pci" in columns or "cell_id" in columns


def _plain_slots(headers: Sequence[str], names: list[str], options: ReadOptions) -> list[Slot]:
    anchor, own = find_columns(headers, _ANCHOR, spellings=_ANCHOR), find_columns(headers, CELL_FIELDS, options)
    if options.headers_for("pci") and anchor.get("pci") == own.get("pci"):
        del anchor["pci"]
    if "pci" in anchor or ("pci" in own and re.search("nr|5g", names[own["pci"][0]])):
        taken = {index for places in anchor.values() for index in places}
        free = ["" if index in taken else header for index, header in enumerate(headers)]
        own = find_columns(free, CELL_FIELDS, options)
    on_lte = "ssb" not in own and any(own.get(name) == places for name, places in anchor.items())
    slots = [Slot(own, usual_rat=LTE if on_lte else NR)] if _names_cell(own) else []
    return slots + ([Slot(anchor, LTE)] if "pci" in anchor else [])


def _gnettrack_slots(headers: Sequence[str], names: list[str], options: ReadOptions) -> list[Slot]:
    own = find_columns(headers, (*CELL_FIELDS, "node"), options, _GNETTRACK)
    if "cell_id" in own and names[own["cell_id"][0]] == "rawcellid":
        own.pop("node", None)
    elif "node" not in own and not options.headers_for("cell_id"):
        own.pop("cell_id", None)  # alone, CellID only numbers a mast's sectors
    neighbours: defaultdict[str, Columns] = defaultdict(lambda: {"rat": own["rat"]})
    for index, name in enumerate(names):
        if (match := re.fullmatch(r"([a-z]+)(\d+)", name)) and match[1] in _GNETTRACK_NEIGHBOUR:
            neighbours[match[2]][_GNETTRACK_NEIGHBOUR[match[1]]] = [index]
    slots = [Slot(columns, usual_rat=LTE, serving=columns is own) for columns in (own, *neighbours.values())]
    return [slot for slot in slots if _names_cell(slot.columns)]


def _xcal_slots(names: list[str]) -> list[Slot]:
    groups: defaultdict[tuple[str, ...], Columns] = defaultdict(dict)
    for index, name in enumerate(names):
        if match := _XCAL.fullmatch(name):
            groups[match[1], match[2], match[3] or "serving"][str(match.lastgroup)] = [index]
    slots = []
    for (system, carrier, role), columns in sorted(groups.items(), key=lambda group: group[0][2] != "serving"):
        serving = groups.get((system, carrier, "serving"), {})
        shared = {name: serving[name] for name in ("arfcn", *["pci"] * (role == "bestbeam")) if name in serving}
        if "pci" in shared | columns:
            slots.append(
                Slot(shared | columns, LTE if system == "lte" else NR, serving=carrier + role == "pcellserving")
            )
    return slots


def _romes_slots(headers: Sequence[str]) -> list[Slot]:
    groups: defaultdict[tuple[str, int, str], Columns] = defaultdict(dict)
    for index, header in enumerate(headers):
        if match := _ROMES.fullmatch(header.strip()):
            name = next(name for name, text in match.groupdict().items() if text)
            groups[match["phone"], int(match[2] or 1), match[1]].setdefault(name, [index])
    several = len({phone for phone, _, _ in groups}) > 1
    return [
        Slot(columns, LTE if system == "LTE" else NR, serving=rank == 1, held=True, phone=f"-{phone}" * several)
        for (phone, rank, system), columns in sorted(groups.items())
        if "pci" in columns
    ]
