"""One timer serves every wait, and each wait still has its own timeout."""

import asyncio

import pytest

from hearthgate.http.waiter import Waiter

SHORT, LONG = 0.01, 3600


@pytest.mark.parametrize("earlier", [SHORT / 2, LONG, None])
async def test_a_wait_times_out_whatever_the_one_before_it_allowed(earlier):
    waiter = Waiter(asyncio.get_running_loop())
    waiter.wait(earlier)
    waiter.wake()
    with pytest.raises(TimeoutError):
        await waiter.wait(SHORT)


@pytest.mark.parametrize("later", [LONG, None])
async def test_the_timer_of_a_wait_that_has_ended_spares_the_next(later):
    waiter = Waiter(asyncio.get_running_loop())
    waiter.wait(SHORT)
    waiter.wake()
    waiting = waiter.wait(later)
    await asyncio.sleep(2 * SHORT)
    assert waiter.is_waiting
    waiter.wake()
    await waiting
