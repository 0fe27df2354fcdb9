"""The Arrow reader against pyarrow's own conversion, on random tables of every type, slice and chunking."""

import ctypes
import gc
import math
from decimal import Decimal

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from cgnb import GaussianNB
from cgnb._data.input import read_table
from cgnb._runtime.dispatch import compiled

pa = pytest.importorskip("pyarrow", "19")  # for the narrow decimals

INTEGERS = [getattr(pa, f"{sign}int{bits}")() for sign in ("", "u") for bits in (8, 16, 32, 64)]
DECIMALS = [pa.decimal32(9, 2), pa.decimal64(18, 5), pa.decimal128(38, 0), pa.decimal128(38, 25), pa.decimal256(70, -3)]
NUMBERS = [*INTEGERS, pa.float16(), pa.float32(), pa.float64(), pa.bool_(), *DECIMALS, pa.null()]
TEXTS = [pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary(), pa.binary_view()]


def random_value(rng, kind):
    if pa.types.is_integer(kind):
        limits = np.iinfo(kind.to_pandas_dtype())
        return int(rng.integers(limits.min, limits.max, dtype=limits.dtype, endpoint=True))
    if pa.types.is_floating(kind):
        return kind.to_pandas_dtype()(rng.normal())
    if pa.types.is_decimal(kind):
        digits = "".join(rng.choice(list("0123456789"), rng.integers(1, kind.precision + 1)))
        return Decimal(f"{rng.choice(['', '-'])}{digits}E{-kind.scale}")
    if pa.types.is_fixed_size_binary(kind):
        return rng.bytes(kind.byte_width)
    if kind in TEXTS:  # two letters, so that many differ in one place only
        text = "".join(
            "aé\0"[i] for i in rng.choice(3, rng.choice([0, 1, 2, 7, 12, 13, 31, 32, 33, 70]), p=[0.9, 0.05, 0.05])
        )
        return text if "string" in str(kind) else text.encode()
    return None if pa.types.is_null(kind) else bool(rng.integers(2))


def random_chunk(rng, kind, pool, n, index_type):
    """A slice of a longer array, with or without nulls."""
    before, total = (before := int(rng.integers(20))), before + n + int(rng.integers(3))
    missing = rng.random(total) < rng.choice([0, 0.2, 1], p=[0.4, 0.5, 0.1])
    if index_type is None:
        cells = [
            None if absent else pool[i] for absent, i in zip(missing, rng.integers(len(pool), size=total), strict=True)
        ]
        return pa.array(cells, kind).slice(before, n)
    entries = random_chunk(rng, kind, pool, int(rng.integers(1, 100)), None)
    indices = pa.array(rng.integers(len(entries), size=total), index_type, mask=missing)
    return pa.DictionaryArray.from_arrays(indices, entries).slice(before, n)


def random_column(rng, kind, n, index_type=None):
    pool = [random_value(rng, kind) for _ in range(rng.choice([2, 60]))]
    lengths = np.diff([0, *np.sort(rng.integers(n + 1, size=rng.integers(5))), n])
    return pa.chunked_array([random_chunk(rng, kind, pool, int(length), index_type) for length in lengths])


@pytest.mark.parametrize("kind", [*NUMBERS, *TEXTS, pa.binary(3), pa.binary(40)], ids=str)
def test_cells_codes_and_numbers_are_pyarrows(kind):
    for seed in range(8):
        rng = np.random.default_rng(seed)
        n, index_type = int(rng.integers(1, 200)), INTEGERS[seed]
        source = pa.table([random_column(rng, kind, n), random_column(rng, kind, n, index_type)], names=["a", "b"])
        table, start = read_table(source), int(rng.integers(n))
        for j in range(2):
            expected, column = source[j].to_pylist(), table.column(j)
            assert list(column) == expected
            assert list(column.rows(start // 2, start + 1)) == expected[start // 2 : start + 1]
            distinct = compiled.Distinct(column)
            codes = [*distinct.encode(start, n), *distinct.encode(0, n)]
            cells = [None, *distinct.cells(0)]
            assert [cells[code] for code in codes] == expected[start:] + expected
            assert cells == list(dict.fromkeys([None, *expected[start:], *expected]))
            if kind in NUMBERS:
                numbers = [math.nan if cell is None else float(cell) for cell in expected[start:]]
                assert_array_equal(table.numbers(j, start, n).astype(float), numbers)


def test_a_sliced_struct_is_a_table_unless_a_row_is_null():
    rows = pa.array([{"a": i, "b": str(i)} for i in range(9)] + [None])
    table = read_table(pa.chunked_array([rows[3:5], rows[7:9]]))
    assert [list(table.column(j)) for j in range(2)] == [[3, 4, 7, 8], ["3", "4", "7", "8"]]
    with pytest.raises(ValueError, match="null as a whole"):
        read_table(pa.chunked_array([rows]))


def test_unaligned_buffers():
    def shifted(array):
        return pa.py_buffer(b"\0" + array.tobytes()).slice(1)

    numbers = pa.Array.from_buffers(pa.float64(), 3, [None, shifted(np.array([1.5, 2, 3]))])
    texts = pa.Array.from_buffers(pa.string(), 3, [None, shifted(np.int32([0, 1, 3, 4])), pa.py_buffer(b"abca")])
    table = read_table(pa.table({"x": numbers, "t": texts}))
    assert table.numbers(0, 0, 3).tolist() == [1.5, 2, 3]
    assert compiled.Distinct(table.column(1)).encode(0, 3).tolist() == [1, 2, 1]


def test_numbers_are_read_where_they_lie():
    x = np.arange(10_000.0)
    assert np.shares_memory(read_table(pa.table({"x": x})).part(0, len(x))[0], x)


def test_many_distinct_cells_that_share_their_ends():
    cells = [f"{'x' * 40}{i}{'y' * (i % 50)}" for i in range(20_000)]
    column = read_table(pa.table({"t": cells * 2})).column(0)
    assert compiled.Distinct(column).encode(0, 40_000).tolist() == [*range(1, 20_001)] * 2


class Counted:
    """A stream that counts how often it, and each of its batches, is released."""

    CALL = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
    RELEASE = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
    GET_NEXT, STREAM_RELEASE, ARRAY_RELEASE = 8, 24, 64  # offsets in the structures

    def __init__(self, batches):
        self.batches, self.releases, self.callbacks = batches, [], []

    def replace(self, address, kind, wrapper):
        slot = ctypes.c_void_p.from_address(address)
        original = kind(slot.value)
        self.callbacks.append(kind(lambda *arguments: wrapper(original, *arguments)))
        slot.value = ctypes.cast(self.callbacks[-1], ctypes.c_void_p).value

    def count_release(self, address):
        place = len(self.releases)
        self.releases.append(0)

        def release(original, structure):
            self.releases[place] += 1
            original(structure)

        self.replace(address, self.RELEASE, release)

    def get_next(self, original, stream, array):
        status = original(stream, array)
        if status == 0 and ctypes.c_void_p.from_address(array + self.ARRAY_RELEASE).value:
            self.count_release(array + self.ARRAY_RELEASE)
        return status

    def __arrow_c_stream__(self, requested_schema=None):
        capsule = pa.RecordBatchReader.from_batches(pa.schema({"x": pa.float64()}), self.batches).__arrow_c_stream__()
        pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        stream = pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"arrow_array_stream")
        self.count_release(stream + self.STREAM_RELEASE)
        self.replace(stream + self.GET_NEXT, self.CALL, self.get_next)
        return capsule


@pytest.mark.parametrize("fault", [None, "bad cell", "producer"])
def test_everything_is_released_exactly_once(fault):
    def batches():
        for i in range(4):
            if fault == "producer" and i == 2:
                raise OSError("the disk is gone")
            yield pa.record_batch({"x": np.full(40_000, np.inf if fault and i == 3 else float(i))})

    model, source = GaussianNB().fit(pa.table({"x": [0.0, 1, 2, 3]}), [0, 0, 1, 1]), Counted(batches())
    if fault:
        with pytest.raises(
            (ValueError, OSError), match="infinity.*row 120000" if fault == "bad cell" else "disk is gone"
        ):
            model.predict(source)
    else:
        assert model.predict(source).sum() == 80_000
    gc.collect()
    assert source.releases == [1] * (3 if fault == "producer" else 5)


@pytest.mark.parametrize(
    ("cells", "what"),
    [
        (pa.array([1, 2], pa.date32()), "dates"),
        (pa.array([1, 2], pa.duration("s")).dictionary_encode(), "dates"),
        (pa.array([[1], [2]]), "nested"),
        (pa.array([{"a": 1}, {"a": 2}]), "nested"),
    ],
)
def test_an_unreadable_column_is_named(cells, what):
    with pytest.raises(ValueError, match=f"{what}.* column 1 \\('odd'\\)"):
        GaussianNB().fit(pa.table({"x": [1, 2], "odd": cells}), [0, 1])
