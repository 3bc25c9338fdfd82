"""Clusters, kernels that the device launches, and addresses in the GPU's own spaces."""

import re

from harness import DEBUG, dump, program


def rows(text):
    return [line.replace("*", "").split() for line in text.splitlines()[1:]]


def test_clusters(offline):
    log = offline.batch(
        None, f"cuda core {dump('cluster')}", "print clusterIdx", "print clusterDim", "print f8",
        "print cluster", "info cuda clusters", "info cuda launch trace", "cuda cluster 1 block 2",
        "cuda cluster 0", "info cuda blocks cluster", "cuda find clusterIdx.x == 1",
    )  # fmt: skip
    assert "grid 1, cluster (1,0,0), block (3,0,0), thread (7,0,0)" in log[0]
    assert log.values() == [
        "{x = 1, y = 0, z = 0}", "{x = 2, y = 1, z = 1}", "1.75", "cluster (1,0,0) of 128 threads",
    ]  # fmt: skip
    assert rows(log["info cuda clusters"]) == [["0", "(1,0,0)", "(1,0,0)", "1", "(2,1,1)"]]
    assert rows(log["info cuda launch trace"])[0][3:7] == ["(4,1,1)", "(2,1,1)", "(64,1,1)", "1280"]
    assert "block (2,0,0), thread (7,0,0)" in log["cuda cluster 1 block 2"]
    assert "Cluster (0,0,0) is not resident" in log["cuda cluster 0"]
    assert rows(log["info cuda blocks cluster"]) == [["0", "(2,0,0)", "(3,0,0)", "2"]]
    assert "True in 128 of 128 threads" in log[-1]


def test_without_clusters_each_block_is_one(live):
    log = live.batch(
        program("saxpy"), "break saxpy.cu:17 if clusterIdx.x == 3 && threadIdx.x == 0", "run",
        "print blockIdx.x", "print clusterDim.x", "cuda cluster 0", "info cuda clusters",
    )  # fmt: skip
    assert log.values() == ["3", "1"] and "cluster (" not in log["run"]
    assert log[-1] == log[-2] and "No kernel on the GPU was launched in clusters" in log[-1]


def test_a_kernel_that_another_has_launched(offline):
    log = offline.batch(
        None, f"cuda core {dump('device_launch')}", "info cuda kernels", "info cuda launch trace",
        "info cuda launch children kernel 1", "info cuda launch children", "cuda launch-site",
        "python from cudaext_gdb import api; print([it.name for it in api.kernels()])",
    )  # fmt: skip
    assert "thread (5,0,0)" in log[0] and "launched on the device by parent (grid 2)" in log[0]
    child, parent = rows(log[1])
    assert child[2:5] == ["-7", "2", "Active"] and parent[2:4] == ["2", "Sleeping"]
    assert [row[-1] for row in rows(log[2])] == ["child", "parent"]
    assert [row[-1] for row in rows(log[3])] == ["child"]
    assert log[4].startswith("No CUDA launch children")
    assert log[5].startswith("child was launched on the device by parent, grid 2.")
    assert log[6] == "['child']\n"


def test_the_same_live(gpu):
    binary = program("device_launch", (*DEBUG, "-rdc=true"))
    log = gpu.batch(binary, "run", "info cuda launch trace", "cuda launch-site")
    assert "thread (5,0,0)" in log[0] and "launched on the device by parent" in log[0]
    assert [row[-1] for row in rows(log[1])] == ["child", "parent"]
    assert log[2].startswith("child was launched on the device by parent")


def test_clusters_and_address_spaces_live(gpu):
    log = gpu.batch(
        [program("cluster"), "1"], "run", "print clusterIdx.x", "print clusterDim.x",
        "info cuda clusters", "print *(int *) $constant(0, 0)",
    )  # fmt: skip
    assert "cluster (1,0,0), block (3,0,0), thread (7,0,0)" in log[0]
    assert log.values() == ["1", "2", "64"] and rows(log[3])[-1][-1] == "(2,1,1)"


def test_addresses_in_each_space(offline):
    log = offline.batch(
        None, f"cuda core {dump('cluster')}", "print *(int *) $shared(0x404)",
        "print *(float *) $constant(3, 0)@4", "print $local((long) &f8 & 0xffffff) == &f8",
        "cuda block 2", "print *(int *) $shared(0x404)", "print *(int *) $shared(0x1000404)",
        "print $shared(-1)", "print $constant(3, 0x100000)", "print $constant(17, 0)",
    )  # fmt: skip
    assert log.values() == ["4001", "{1.5, 2.5, 3.5, 4.5}", "true", "3001", "4001"]
    assert "not an address in shared memory" in log[-3]
    assert "Constant bank 3 has" in log[-2] and "not in the dump" in log[-1]


def test_the_lines_at_which_code_was_inlined(offline):
    log = offline.batch(None, f"cuda core {dump('inline_fault')}", "info cuda line")
    assert re.findall(r"line (\d+) .*, in (\w+)", log[1]) == [
        ("4", "get"), ("7", "get_row"), ("10", "gather_one"), ("14", "gather"),
    ]  # fmt: skip


def test_calls_in_a_dump_have_their_true_targets(offline):
    log = offline.batch(
        None, f"cuda core {dump('pipeline_hang')}", "disassemble stage", "print/x &now"
    )
    assert f"CALL.ABS.NOINC {log.values()[0]}" in log[1]


def test_released_abbreviations_keep_their_meaning(offline):
    pairs = {"b": "blocks", "c": "contexts", "l": "lanes", "la": "lanes", "m": "modules"}
    commands = [f"info cuda {word}" for pair in pairs.items() for word in pair]
    log = offline.batch(None, f"cuda c {dump('hang')}", *commands)
    for short, whole in pairs.items():
        assert (
            log[f"info cuda {short}"] == log[f"info cuda {whole}"]
            and "*" in log[f"info cuda {whole}"]
        )
