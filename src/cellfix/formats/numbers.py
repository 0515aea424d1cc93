"""Numbers as spreadsheets in any country write them."""

import polars as pl

_NO_VALUE = ["na", "n/a", "#n/a", "nan", "null", "none", "-", "--", "\\n"]
_COMMA_GROUPS = r"^[+-]?\d{1,3}((,\d{3}){2,}(\.\d*)?|,\d{3}\.\d*)$"
_POINT_GROUPS = r"^[+-]?\d{1,3}((\.\d{3}){2,}(,\d*)?|\.\d{3},\d*)$"
_SPACE_GROUPS = r"^[+-]?\d{1,3}([\s'’]\d{3})+([.,]\d*)?$"
EITHER_COMMA = r"^[+-]?[1-9]\d{0,2},\d{3}$"  # 1,234 is a thousand in Boston and about one in Berlin


def is_no_value(text: pl.Series) -> pl.Series:
    """Where a cell is empty, or holds a word that means so."""
    return text.is_null() | text.str.to_lowercase().is_in(_NO_VALUE)


def shows_decimal_comma(text: pl.Series) -> bool:
    """Whether some value has a comma that can only be a decimal mark."""
    return bool((text.str.contains(r"^[+-]?\d+,\d+$") & ~text.str.contains(EITHER_COMMA)).any())


def parse_numbers(text: pl.Series) -> pl.Series:
    """Floats, with null for what is not a number. A lone comma is taken as the decimal mark."""
    numbers = text.cast(pl.Float64, strict=False)
    if numbers.null_count() == text.null_count():
        return numbers
    value = pl.first().str.replace("−", "-", literal=True).str.strip_chars_end("° ").str.strip_prefix("'")
    ungrouped = (
        pl.when(value.str.contains(_COMMA_GROUPS))
        .then(value.str.replace_all(",", "", literal=True))
        .when(value.str.contains(_POINT_GROUPS))
        .then(value.str.replace_all(".", "", literal=True))
        .when(value.str.contains(_SPACE_GROUPS))
        .then(value.str.replace_all(r"[\s'’]", ""))
        .otherwise(value)
    )
    plain = ungrouped.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    return text.to_frame().lazy().select(plain).collect().to_series()
