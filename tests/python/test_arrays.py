"""Statistics and .npy files, against NumPy."""

import io
import random

import pytest

from cudaext import arrays, npy

numpy = pytest.importorskip("numpy")


@pytest.mark.parametrize("form", [form for form in arrays.FORMATS if form != "b1"])
def test_random_bytes_mean_what_they_do_to_numpy(form):
    data = random.Random(form).randbytes(8192)
    wide, dtype = arrays.portable(data, form)
    count = len(wide) // int(dtype[1])
    loaded = numpy.load(io.BytesIO(npy.header("<" + dtype, (count,)) + wide))
    found = arrays.Statistics()
    for start in range(0, len(data), 1024):
        found.add(arrays.decode(data[start : start + 1024], form))
    finite = loaded[numpy.isfinite(loaded)]
    nans = numpy.flatnonzero(numpy.isnan(loaded)).tolist()
    assert found.count == count
    assert found.minimum[0] == finite.min().item() == loaded[found.minimum[1]].item()
    assert found.maximum[0] == finite.max().item() == loaded[found.maximum[1]].item()
    assert found.mean == pytest.approx((finite.astype("f8") / len(finite)).sum())
    assert (found.nan.count, found.nan.first) == (len(nans), nans[0] if nans else None)


def test_an_array_with_nothing_finite_has_no_mean():
    found = arrays.Statistics()
    found.add(arrays.decode(b"\xc0\x7f\x80\xff", arrays.BFLOAT))
    assert (found.mean, found.minimum, found.nan.first, found.inf.first) == (None, None, 0, 1)
