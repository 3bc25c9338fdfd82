"""Who waits for whom, in made-up blocks."""

import random

from cudaext.report.waits import ANY_MBARRIER, Party, Wait, barriers

ONE = (1, 1, 1)


def warp(group, wait=None, ahead=0, block=0):
    return Party((block, 0, 0), group, (1 << 32) - 1 << 32 * group, wait, lambda: ahead)


def named(number):
    return Wait("named", number, expected=64)


def causes(*parties, cluster=ONE):
    return [
        (it["groups"], it["cause"], it["waits_for"])
        for it in barriers(parties, (4, 1, 1), (128, 1, 1), cluster)
    ]


def test_two_barriers_taken_in_opposite_orders_are_a_deadlock():
    found = causes(warp(0, named(1), 1 << 2), warp(1, named(2), 1 << 1), warp(2, Wait("block", 0)))
    assert found == [([0], "deadlock", [1]), ([1], "deadlock", [0]), ([2], "barriers", [0, 1])]


def test_a_partner_that_has_exited():
    (barrier,) = barriers([warp(0, named(1)), warp(1)], ONE, (128, 1, 1), ONE)
    assert (barrier["cause"], barrier["exited"]) == ("nobody", 64)


def test_a_barrier_that_has_every_live_thread_holds_nobody():
    assert causes(warp(0, Wait("block", 0)), warp(1, Wait("block", 0))) == []


def test_only_an_mbarrier_is_within_reach_of_the_clusters_other_blocks():
    peer = warp(1, None, ANY_MBARRIER | 1 << 1, block=1)
    full = warp(0, Wait("mbarrier", address=8))
    assert causes(full, peer, cluster=(2, 1, 1)) == [([0], "running", [1])]
    assert causes(full, peer) == [([0], "nobody", [])]
    assert causes(warp(0, named(1)), peer, cluster=(2, 1, 1)) == [([0], "nobody", [])]


def test_blocks_in_one_state_share_an_entry():
    (barrier,) = barriers(
        [warp(0, named(1), block=n) for n in (5, 3, 4)], (6, 1, 1), (128, 1, 1), ONE
    )
    assert (barrier["block"], barrier["blocks"], barrier["waiting"]) == ([3, 0, 0], 3, 32)


def test_no_barrier_that_could_still_open_is_called_stuck():
    chance = random.Random(18)
    stuck = 0
    for _ in range(500):
        waits = [chance.choice([None, *map(named, range(4))]) for _ in range(chance.randint(1, 6))]
        parties = [warp(n, wait, chance.getrandbits(4)) for n, wait in enumerate(waits)]
        free = [party for party in parties if not party.wait]
        for party in free:
            free += [it for it in parties if it not in free and party.ahead() >> it.wait.number & 1]
        for groups, cause, _ in causes(*parties):
            if cause in ("nobody", "deadlock"):
                stuck += 1
                assert not set(groups) & {party.group for party in free}
    assert stuck > 100


def test_of_a_deadlock_the_mbarrier_that_is_stuck_half_way_comes_first():
    def waiter(group, pending):
        return warp(group, Wait("mbarrier", None, 8 * group, 32, pending, 0), ANY_MBARRIER)

    assert causes(waiter(0, 32), waiter(1, 1)) == [([1], "deadlock", [0]), ([0], "deadlock", [1])]


def test_a_warps_sync_waits_only_for_the_lanes_of_its_mask():
    def lanes(group, members, wait=None):
        return Party((0, 0, 0), group, members, wait, lambda: 0)

    low, high = Wait("warp", 0, members=0x00FF), Wait("warp", 0, members=0x0FF0)
    parties = lanes(0, 0x003F, low), lanes(1, 0x0FC0, high), lanes(2, 0xF000)
    assert causes(*parties) == [([0], "deadlock", [1]), ([1], "deadlock", [0])]


def test_a_grid_waits_for_the_blocks_that_have_not_come():
    held = [warp(0, Wait("grid"), block=n) for n in range(4)]
    assert causes(*held) == []
    assert causes(*held[:3]) == [([0], "nobody", [])]
    assert causes(*held[:3], warp(1, block=3)) == [([0], "running", [1])]
    stuck = warp(1, named(1), block=3)
    assert causes(*held[:3], stuck) == [([1], "nobody", []), ([0], "barriers", [1])]
