"""Excel workbooks."""

import zipfile

import fastexcel
import polars as pl

from cellfix.errors import InputError
from cellfix.formats.files import MAX_DOCUMENT_BYTES, check_size
from cellfix.formats.tables.headers import MAX_TITLE_ROWS, Header, MissingColumnsError, Wanted
from cellfix.formats.tables.table import LINE


def read_workbook(wanted: Wanted) -> tuple[pl.DataFrame, Header]:
    """The wanted columns as text, with LINE, from the one sheet that has them."""
    path = wanted.path
    found, faults = {}, []
    try:
        with zipfile.ZipFile(path) as archive:
            check_size(path, sum(member.file_size for member in archive.infolist()), MAX_DOCUMENT_BYTES)
        workbook = fastexcel.read_excel(path.read_bytes())
        for name in workbook.sheet_names:
            sheet = workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
            if sheet.is_empty():
                continue
            try:
                header = wanted.find_header(sheet.head(MAX_TITLE_ROWS + 1).fill_null("").rows())
            except MissingColumnsError as fault:
                faults.append(fault)
                continue
            columns = sheet.select(pl.nth(index).alias(column) for column, index in header.columns.items())
            found[name] = columns.with_row_index(LINE, offset=1).slice(header.row + 1), header
    except (zipfile.BadZipFile, NotImplementedError, UnicodeError, fastexcel.FastExcelError) as fault:
        raise InputError(f"{path}: it is not an xlsx workbook, or it is cut off ({str(fault)[:80]!r})") from None
    if len(found) > 1:
        raise InputError(f"{path}: the sheets {', '.join(found)} could each be the table; save one of them alone")
    if not found:
        raise min(faults, key=lambda fault: len(fault.missing), default=InputError(f"{path}: the file is empty"))
    return next(iter(found.values()))
