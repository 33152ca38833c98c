"""The log of claims, the size of blocks, and the times of inputs."""

import random
from types import SimpleNamespace

import pytest

from daemons.task import claims
from daemons.task.claims import Block, ClaimLog, Replay, joined, without
from daemons.task.pace import Pace
from jupyter_condor.tasks.status import RunStatus
from jupyter_condor.tasks.timing import Timing


def places(blocks):
    return sorted((each.share, at) for each in blocks for at in range(each.start, each.stop))


@pytest.mark.parametrize("seed", range(30))
def test_every_input_is_free_or_held_by_exactly_one_job(seed):
    rng = random.Random(seed)
    sizes = {str(job): rng.randrange(40) for job in range(rng.randrange(1, 6))}
    views = {job: Replay(job, sizes) for job in sizes}
    everything = places(Block(share, 0, size) for share, size in sizes.items())

    def write(*entry):
        for view in views.values():
            view.apply(*entry)

    for _ in range(80):
        job = rng.choice(list(sizes))
        if (held := views[job].held) and rng.random() < 0.3:
            block = rng.choice(held)
            write("give", job, block.share, rng.randrange(block.start, block.stop), block.stop)
        else:
            write(*rng.choice([("start", job), ("stop", job), *[("take", job, 9, 1)] * 3]))
        free = [block for blocks in views[job].free.values() for block in blocks]
        assert places([*free, *(b for view in views.values() for b in view.held)]) == everything
        assert views[job].left == len(places(free))
    while views["0"].left:
        write("take", "0", 1000, 1)
    assert places(b for view in views.values() for b in view.held) == everything


def test_a_job_takes_its_own_share_first_and_then_the_far_half_of_a_busy_one():
    view = Replay("1", {"0": 100, "1": 2, "2": 10})
    for entry in (
        ("take", "0", 10, 1),
        *[("take", "1", 5, 1)] * 3,
        ("copy", "0", 9, "drop", "0"),
        ("take", "1", 9, 1),
    ):
        view.apply(*entry)
    assert [each[:3] for each in view.granted] == [
        ("1", 0, 2),
        ("0", 55, 60),
        ("0", 60, 65),
        ("2", 0, 2),
    ]


def test_a_line_that_was_cut_off_or_is_still_being_written_is_left_out():
    log = ClaimLog(None, "0", {"0": 9}, is_warm=False)
    log.read(b'\n["take", "0", 1, 1]\n\n["take", "0", 2\n["take", "0", 1, 1]\n\n["take", "0"')
    assert log.state.held == [Block("0", 0, 2)]


@pytest.mark.parametrize(("lease", "linger"), [(0.4, 2.4), (20, 22), (600, 60)])
def test_an_idle_job_waits_as_long_as_anothers_claim_says(monkeypatch, lease, linger):
    clock = SimpleNamespace(monotonic=lambda: now)
    monkeypatch.setattr(claims, "time", clock)
    now, log = 0, ClaimLog(None, "0", {"0": 11}, is_warm=False)
    log.read(b'["start", "0"]\n["start", "1"]\n')
    now = 100  # While it loads the function, the other job takes its share.
    log.read(b'["take", "1", 80, 80, %r]\n["take", "0", 1, 1, 0.4]\n' % lease)
    now = 100 + linger - 0.1
    assert (log.granted(), log.may_get_more) == ([], True)
    now += 0.2
    assert not log.may_get_more


def test_an_idle_job_does_not_wait_for_one_that_has_nothing_to_give_back():
    log = ClaimLog(None, "0", {"1": 9}, is_warm=False)
    log.read(b'["take", "1", 9, 9, 30]\n')
    assert log.may_get_more
    log.read(b'["take", "1", 9, 9, 30]\n')
    assert not log.may_get_more


def test_a_request_that_two_jobs_have_copied_counts_once():
    view = Replay("0", {})
    for job in "01":
        view.apply("copy", job, 20, "add", "7", 1)
        view.apply("take", job, 1, 1)
    assert (view.granted, view.left, view.live["1"].size) == ([Block("7", 0, 1)], 0, 0)


def test_blocks_are_cut_and_joined():
    blocks = [Block("0", 0, 9), Block("1", 0, 9)]
    assert without(blocks, Block("0", 3, 5)) == [Block("0", 0, 3), Block("0", 5, 9), blocks[1]]
    assert joined([Block("0", 5, 9), blocks[1], Block("0", 0, 6), Block("2", 1, 1)]) == blocks


def test_blocks_grow_for_quick_inputs_and_shrink_after_a_slow_one():
    pace, sizes = Pace(0, is_executor=True), []
    for seconds in (0.001, 0.001, 0.001, 0.001, 1):
        sizes.append(pace.counts()[0])
        pace.note(sizes[-1], sizes[-1] * seconds)
    assert (sizes[:3], sizes[3] in (199, 200), pace.counts()) == ([1, 8, 72], True, (1, 1))


def test_the_rate_is_that_of_late_until_the_run_is_done():
    (timing := Timing()).add([0, 1], [60_000, 40_000], ended=1000)
    for step in range(1, 11):
        timing.add(range(100 * step, 100 * step + 30), [2000] * 30, ended=5000 + 60 * step)
    rates = [timing.rate(now) for now in (5600, 7100, 9000, None)]
    assert rates == [300 / 1800, 150 / 1800, None, 302 / 4700]
    assert [(each.index, each.seconds) for each in timing.slowest[:2]] == [(0, 60), (1, 40)]
    assert [(each.label, each.count) for each in timing.histogram] == [
        ("2 s to 5 s", 300),
        ("5 s to 10 s", 0),
        ("10 s to 20 s", 0),
        ("20 s to 1 min", 1),
        ("1 min to 2 min", 1),
    ]
    status = RunStatus("a", "active", 0, 900, {}, 0, rate=0.6, time_left=1000)
    assert status.rate_text == "36 inputs a minute, about 17 min left"
