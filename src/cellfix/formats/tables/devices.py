"""Which device each row of a table is from."""

import re

import polars as pl

from cellfix.formats.files import file_stem
from cellfix.formats.tables.table import Table

_PRIVATE_HEADER = re.compile("phone|mobile|imei|imsi|msisdn|serial")
_NUMBER = r"^[^\pL]*(\d[^\pL\d]*){7,}$"


def read_devices(table: Table, default: str) -> pl.Series:
    """Each row's device, or `default` in all if no row names one. Phones' numbers tell them apart, but stay private."""
    names = table.texts("device")
    if (names == "").all():
        return pl.repeat(default, len(table), dtype=pl.Categorical, eager=True)
    if _PRIVATE_HEADER.search(table.headers["device"].lower()):
        names = names.replace("", None).forward_fill().backward_fill()
        numbers = names.filter(names.str.contains(_NUMBER)).unique(maintain_order=True)
        known = table.carried["phones"] = list(dict.fromkeys([*table.carried.get("phones", ()), *numbers]))
        stem = default if len(known) == 1 else default or file_stem(table.path)
        names = names.replace(
            {number: f"{stem}-{count}" if count > 1 else stem for count, number in enumerate(known, 1)}
        )
    else:
        table.refuse(names == "", "device", "other rows name their device, so this one must too")
    return names.cast(pl.Categorical)
