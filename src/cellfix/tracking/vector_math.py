"""Float32 functions with no calls or tables in them, so that Numba's loops over particles vectorise."""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy import float32 as f32
from numpy import uint32 as u32
from numpy.typing import NDArray

from cellfix.compiled import borrowing

Column = NDArray[np.float32]
Indices = NDArray[np.uint32]

TURN = f32(2 * np.pi)


def _bit_cast(source: Any, target: Any) -> Any:
    def typed(_context: Any, _value: Any) -> Any:
        return target(source), lambda context, builder, _, args: builder.bitcast(
            args[0], context.get_value_type(target)
        )

    return intrinsic(typed)


_bits_of = _bit_cast(types.float32, types.int32)
_float_of = _bit_cast(types.int32, types.float32)


def _stack_zeros(_context: Any, count: Any) -> Any:
    """A small column of zeros that lasts until its function returns. `count` must be a named constant."""
    if not isinstance(count, types.IntegerLiteral):
        return None
    column = types.Array(types.float32, 1, "C")

    def build(context: Any, builder: Any, *_: Any) -> Any:
        length, size = count.literal_value, lambda value: context.get_constant(types.intp, value)
        data = cgutils.alloca_once(builder, context.get_value_type(types.float32), size=length)
        cgutils.memset(builder, data, size(4 * length), 0)
        array = context.make_array(column)(context, builder)
        context.populate_array(array, data=data, shape=[size(length)], strides=[size(4)], itemsize=4, meminfo=None)
        return array._getvalue()

    return column(count), build


stack_zeros: Any = intrinsic(prefer_literal=True)(_stack_zeros)


@borrowing
def total(values: Column) -> f32:
    result = f32(0)
    for i in range(len(values)):
        result += values[i]
    return result


@borrowing
def peak_of(values: Column) -> f32:
    """The largest value, to a whole number: integer maxima vectorise, and float ones do not."""
    peak = np.int32(-(2**31))
    for i in range(len(values)):
        peak = max(peak, np.int32(values[i]))
    return f32(peak)


@borrowing
def log(value: f32) -> f32:
    """The natural logarithm of a positive number, to about 1e-6."""
    exponent = np.int32(np.int32(_bits_of(value) - 0x3F3504F3) >> 23)
    mantissa = _float_of(np.int32(_bits_of(value) - (exponent << 23)))
    ratio = (mantissa - f32(1)) / (mantissa + f32(1))
    square = ratio * ratio
    return f32(exponent) * f32(0.69314718) + ratio * (f32(2) + square * (f32(0.66655) + square * f32(0.41205)))


@borrowing
def exp(value: f32) -> f32:
    """e to a power below 80, to about 1e-5 of itself. Powers below -50 count as -50, which keeps denormals away."""
    twos = max(value, f32(-50)) * f32(1.44269504)
    whole = np.floor(twos + f32(0.5))
    rest = (twos - whole) * f32(0.69314718)
    series = f32(1) + rest * (f32(1) + rest * (f32(0.5) + rest * (f32(1 / 6) + rest * (f32(0.0419) + rest / f32(120)))))
    return series * _float_of(np.int32((np.int32(whole) + 127) << 23))


@borrowing
def bearing_turns(east: f32, north: f32) -> f32:
    """The bearing clockwise from north, in turns from -0.5 to 0.5, to about 0.01°."""
    across, along = abs(east), abs(north)
    ratio = min(across, along) / max(max(across, along), f32(1e-20))
    square = ratio * ratio
    turns = ratio * (f32(0.99921) + square * (f32(-0.32118) + square * (f32(0.14626) + square * f32(-0.03899)))) / TURN
    turns = f32(0.25) - turns if across > along else turns
    turns = f32(0.5) - turns if north < 0 else turns
    return -turns if east < 0 else turns


@borrowing
def unit_vector(turns: f32) -> tuple[f32, f32]:
    """East and north of a bearing, to about 2e-5."""
    half = (turns - np.rint(turns)) * f32(np.pi)
    square = half * half
    sine = half * (f32(0.9999966) + square * (f32(-0.1666483) + square * (f32(0.0083063) - square * f32(0.0001836))))
    cosine = f32(0.9999933) + square * (f32(-0.4999125) + square * (f32(0.0414877) - square * f32(0.0012712)))
    return f32(2) * sine * cosine, cosine * cosine - sine * sine


@borrowing
def random_bits(key: int, counter: int) -> u32:
    """32 random bits from a key and a counter. With no state to carry, many can be drawn at once."""
    bits = u32(u32(counter) * u32(0x9E3779B9) + u32(key))
    bits = u32(u32(bits ^ (bits >> u32(16))) * u32(0x7FEB352D))
    bits = u32(u32(bits ^ (bits >> u32(15))) * u32(0x846CA68B))
    return u32(bits ^ (bits >> u32(16)))


@borrowing
def uniform(key: int, counter: int) -> f32:
    """A draw from between 0 and 1, never either."""
    return (f32(np.int32(random_bits(key, counter) >> u32(9))) + f32(0.5)) * f32(2.0**-23)


@borrowing
def normal_pair(key: int, counter: int) -> tuple[f32, f32]:
    """Two standard normal draws by the Box-Muller method. They use up `counter` and the one after it."""
    length = np.sqrt(max(f32(-2) * log(uniform(key, counter)), f32(0)))
    east, north = unit_vector(uniform(key, counter + 1))
    return length * north, length * east
