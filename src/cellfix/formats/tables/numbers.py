"""Numbers and angles as spreadsheets in any country write them."""

import polars as pl

_NO_VALUE = [
    *("na", "n/a", "nan", "null", "none", "-", "--", "?", "\\n"),
    *("#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"),
]
_COMMA_GROUPS = r"^[+-]?\d{1,3}((,\d{3}){2,}(\.\d*)?|,\d{3}\.\d*)$"
_POINT_GROUPS = r"^[+-]?\d{1,3}((\.\d{3}){2,}(,\d*)?|\.\d{3},\d*)$"
_SPACE_GROUPS = r"^[+-]?\d{1,3}([\s'’]\d{3})+([.,]\d*)?$"
_UNITS = {"_m": "m", "_dbm": "dBm", "_deg": "°|deg(rees)?", "_ms": "ms"}  # by the end of a column's name
_SIXTY = r"[0-5]?\d(?:[.,]\d+)?"
_ANGLE = (
    r"(?i)^(?<before>[NSEW])?\s*(?<sign>[-−+])?(?<degrees>\d+(?:[.,]\d+)?)"
    rf"(?:(?:deg|[\s°ºd:])+(?<minutes>{_SIXTY})(?:[\s'′’m:]+(?<seconds>{_SIXTY}))?)?"
    r"(?:deg|[\s°º'′’\"″”])*(?<after>[NSEW])?$"
)


def either_mark(mark: str) -> str:
    """The pattern of 1,234 or 1.234, which is a thousand in one country and about one in the next."""
    return rf"^[+-]?[1-9]\d{{0,2}}[{mark}]\d{{3}}$"


def is_no_value(text: pl.Series) -> pl.Series:
    """Where a cell is empty, or holds a word that means so."""
    return text.is_null() | text.str.to_lowercase().is_in(_NO_VALUE)


def shows_decimal_mark(text: pl.Series, mark: str) -> bool:
    """Whether some value has this mark where it can only be a decimal one."""
    if not text.str.contains(mark, literal=True).any():
        return False
    return bool((text.str.contains(rf"^[+-]?\d+[{mark}]\d+$") & ~text.str.contains(either_mark(mark))).any())


def parse_numbers(text: pl.Series, name: str = "") -> pl.Series:
    """Floats, with null for what is not a number. A lone comma is the decimal mark; the name's own unit may follow."""
    numbers = text.cast(pl.Float64, strict=False)
    if numbers.null_count() == text.null_count():
        return numbers
    unit = next((unit for end, unit in _UNITS.items() if name.endswith(end)), "°")
    value = (
        pl.first()
        .str.replace("−", "-", literal=True)
        .str.replace(rf"(?i)\s*({unit})$", "")
        .str.strip_chars_start("'± ")
    )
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


def parse_coordinates(text: pl.Series, sides: str) -> pl.Series:
    """Degrees from forms such as 42.36N and 71°03'32"W. `sides` is NS or EW; any other letter gives null."""
    parts = text.str.extract_groups(_ANGLE).struct.unnest()
    degrees, minutes, seconds = (
        pl.col(name).str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
        for name in ("degrees", "minutes", "seconds")
    )
    side = pl.coalesce("before", "after").str.to_uppercase()
    negative = side.eq_missing(sides[1]) | pl.col("sign").is_in(["-", "−"]).fill_null(False)
    size = degrees + minutes.fill_null(0) / 60 + seconds.fill_null(0) / 3600
    sound = (side.is_null() | side.is_in(list(sides))) & (minutes.is_null() | (degrees == degrees.floor()))
    return parts.select(pl.when(sound).then(pl.when(negative).then(-size).otherwise(size))).to_series()
