"""Opening dumps, however they come."""

import gzip
import lzma
import os
import random
import threading
from pathlib import Path

import pytest

from cudaext import inputs

HEADER = b"\x7fELF" + bytes(12) + b"\x04\0\xbe\0" + bytes(44)
DUMP = HEADER + random.Random(0).randbytes(3 << 20)
PACKERS = [bytes, lambda data: gzip.compress(data, 1), lambda data: lzma.compress(data, preset=0)]


def unpacked(path, poll=lambda: None):
    with inputs.opened(path, poll) as file, file.dump_path(None) as plain:
        return Path(plain).read_bytes()


@pytest.mark.parametrize("pack", PACKERS)
def test_a_file_and_a_slow_pipe_give_the_same_bytes(tmp_path, pack):
    packed = pack(DUMP)
    (tmp_path / "dump").write_bytes(packed)
    assert unpacked(tmp_path / "dump") == DUMP
    reading, writing = os.pipe()

    def feed():
        with open(writing, "wb") as pipe:
            for piece in (packed[:1], packed[1:3], packed[3:]):
                pipe.write(piece)
                pipe.flush()

    threading.Thread(target=feed).start()
    assert unpacked(f"/dev/fd/{reading}") == DUMP
    os.close(reading)


def test_the_header_is_checked_before_the_rest_is_unpacked(tmp_path):
    host_core = DUMP[:18] + b"\x3e\0" + DUMP[20:]
    (tmp_path / "core").write_bytes(gzip.compress(host_core, 1)[: 1 << 20])
    with pytest.raises(inputs.InputError, match="host core file"):
        unpacked(tmp_path / "core")


def test_unpacking_stops_at_the_limit_or_when_asked(tmp_path, monkeypatch):
    def give_up():
        raise KeyboardInterrupt

    (tmp_path / "dump").write_bytes(gzip.compress(DUMP, 1))
    with pytest.raises(KeyboardInterrupt):
        unpacked(tmp_path / "dump", give_up)
    monkeypatch.setattr(inputs, "MAX_UNPACKED", 1 << 20)
    with pytest.raises(inputs.InputError, match="more than the limit"):
        unpacked(tmp_path / "dump")


def test_a_silent_pipe_is_given_up_on(monkeypatch):
    monkeypatch.setattr(inputs, "PIPE_SECONDS", 0.1)
    reading, writing = os.pipe()
    with pytest.raises(inputs.InputError, match="nothing has come"):
        unpacked(f"/dev/fd/{reading}")
    os.close(reading)
    os.close(writing)


@pytest.mark.parametrize("pack", PACKERS[1:])
def test_damaged_data_is_refused_and_never_misread(tmp_path, pack):
    chance, original = random.Random(1), DUMP[:5000]
    for _ in range(200):
        packed = bytearray(pack(original))
        packed[chance.randrange(len(packed))] ^= 1 << chance.randrange(8)
        (tmp_path / "dump").write_bytes(packed[: chance.choice([None, chance.randrange(5000)])])
        try:
            assert unpacked(tmp_path / "dump") == original
        except inputs.InputError:
            continue
