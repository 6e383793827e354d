"""Sizes, counts and shares as people type them."""

import contextlib
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rocalloc import InputError
from rocalloc.sizes import format_size, parse_count, parse_share, parse_size

UNITS = {"": 1, "B": 1, "kB": 10**3, "MB": 10**6, "GB": 10**9}
UNITS |= {"K": 2**10, "KiB": 2**10, "M": 2**20, "MiB": 2**20, "G": 2**30, "GiB": 2**30}


@given(
    st.integers(0, 2**32),
    st.sampled_from(["{}", "0{}", "{:_}", "+{}", " {}"]),
    st.sampled_from(["", " ", "  ", "\N{NO-BREAK SPACE}"]),
    st.sampled_from(sorted(UNITS)),
    st.sampled_from([str, str.lower, str.upper, str.swapcase]),
)
def test_a_size_is_its_number_times_its_unit(number, spelling, space, unit, case):
    assert parse_size(spelling.format(number) + space + case(unit)) == number * UNITS[unit]


@pytest.mark.parametrize(
    ("value", "size"),
    [("1.5 GiB", 3 << 29), ("0.1 KiB", 102), ("1e3", 1000), (8e9, 8 * 10**9), (np.uint64(7), 7)],
)
def test_sizes_may_have_fractions_and_exponents(value, size):
    assert parse_size(value) == size


@pytest.mark.parametrize(
    ("value", "count"),
    [("65_536", 65536), ("1e6", 10**6), ("1.0E+6", 10**6), ("0100", 100), ("64.0", 64)],
)
def test_counts_are_decimal(value, count):
    assert parse_count(value) == count


@pytest.mark.parametrize("value", ["0.25", ".25", "25%", "25 %", "2.5e-1"])
def test_shares_may_be_percentages(value):
    assert parse_share(value) == Fraction(1, 4)


@pytest.mark.parametrize(
    ("parse", "value", "cause"),
    [
        (parse_size, "-1", "negative"),
        (parse_size, "4 KiBs", "unknown unit"),
        (parse_size, "1.5", "not a whole number"),
        (parse_size, "1,5 GiB", "decimals as 0.5"),
        (parse_size, "1e30", "too large"),
        (parse_size, "1e999999999", "not a size"),
        (parse_size, "9" * 5000, "not a size"),
        (parse_size, True, "found True"),
        (parse_size, float("inf"), "not a size"),
        (parse_count, "65,536", "thousands as 65_536"),
        (parse_count, "1.000", "thousands or decimals"),
        (parse_count, "64K", "takes none"),
        (parse_share, "50", "between 0 and 1"),
        (parse_share, "0,5", "decimals as 0.5"),
    ],
    ids=lambda value: getattr(value, "__name__", str(value)[:20]),
)
def test_a_bad_number_names_its_cause(parse, value, cause):
    with pytest.raises(InputError, match=cause):
        parse(value)


@given(st.text("0123456789_.,+-eE%kKiB ", max_size=12) | st.text(max_size=8) | st.floats())
def test_any_text_is_a_number_in_range_or_an_input_error(value):
    for parse, most in ((parse_size, 2**64 - 1), (parse_count, 2**64 - 1), (parse_share, 1)):
        with contextlib.suppress(InputError):
            assert 0 <= parse(value) <= most


@given(st.integers(0, 2**45))
def test_a_formatted_size_reads_back_closely(size):
    assert parse_size(format_size(size)) == pytest.approx(size, rel=0.05)
