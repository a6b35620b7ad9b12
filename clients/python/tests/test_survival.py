"""Forks, threads, event loops, interruptions and exit."""

import asyncio
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
import uvloop
from rig import PATIENT, eventually, run_python

from ratewell import AsyncStore, Limit, Store


def test_threads_admit_exactly_the_limit(store):
    with ThreadPoolExecutor(16) as pool:
        assert (
            sum(
                pool.map(
                    lambda _: store.check("500/366d", "shared").allowed, range(2000)
                )
            )
            == 500
        )


def test_event_loops_share_a_store(url):
    store = AsyncStore(url, **PATIENT)

    async def admitted():
        return sum(
            map(
                bool,
                await asyncio.gather(
                    *(store.check("500/366d", "shared") for _ in range(200))
                ),
            )
        )

    with ThreadPoolExecutor(4) as pool:
        assert (
            sum(pool.map(lambda run: run(admitted()), [asyncio.run, uvloop.run] * 4))
            == 500
        )


def test_closed_loops_leave_no_files_open(redis):
    store = AsyncStore(redis.url, **PATIENT)
    asyncio.run(store.check("5/d", "alice"))
    before = len(os.listdir("/dev/fd"))
    for _ in range(200):
        asyncio.run(store.check("5/d", "alice"))
    assert len(os.listdir("/dev/fd")) < before + 20


def test_a_cancelled_waiter_leaves_the_line(url):
    async def main():
        store = AsyncStore(url, **PATIENT)
        async with store.reserve("1 concurrent", "jobs"):
            waiter = asyncio.create_task(store.reserve("1 concurrent", "jobs", wait=60))
            while store.stats()["waiters"] == 0:
                await asyncio.sleep(0.01)
            waiter.cancel()
            with pytest.raises(asyncio.CancelledError):
                await waiter
            assert store.stats()["waiters"] == 0
        await store.reserve("1 concurrent", "jobs", wait=30)

    asyncio.run(main())


def test_a_cancelled_task_frees_its_slot(url):
    async def main():
        store, has_started = AsyncStore(url, **PATIENT), asyncio.Event()

        async def work():
            async with store.reserve("1 concurrent", "jobs", ttl=3600):
                has_started.set()
                await asyncio.sleep(3600)

        task = asyncio.create_task(work())
        await has_started.wait()
        task.cancel()
        await asyncio.wait([task])
        return await store.peek("1 concurrent", "jobs")

    assert asyncio.run(main())


def test_ctrl_c_ends_a_wait(url):
    program = """
        import os, signal, sys, threading, ratewell
        signal.signal(signal.SIGINT, signal.default_int_handler)
        store = ratewell.Store(sys.argv[1], timeout=30)
        store.check("1/h", "vendor")
        try:
            threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
            store.wait("1/h", "vendor", timeout=7200)
        except KeyboardInterrupt:
            print(store.stats()["waiters"])
    """
    assert run_python(program, url or "memory") == "0"


def test_children_forked_under_load_work(url):
    program = """
        import asyncio, multiprocessing, sys, threading, ratewell
        store = ratewell.Store(sys.argv[1], timeout=30)
        tasks = ratewell.AsyncStore(sys.argv[1], timeout=30)
        store.check("30/366d", "shared", 10)
        asyncio.run(tasks.wait("1/ms", "paced"))

        all_at_work = threading.Barrier(5)

        def load():
            store.wait("1000/s", "busy")
            all_at_work.wait()
            while True:
                store.wait("1000/s", "busy", timeout=0.01)

        def child(results):
            asyncio.run(tasks.wait_all([("1/5ms", "paced")]))
            store.wait("1/5ms", "paced"), store.wait("1/5ms", "paced")
            results.put(store.check("30/366d", "shared").allowed)

        for _ in range(3):
            threading.Thread(target=load, daemon=True).start()
        fork = multiprocessing.get_context("fork")
        results = fork.SimpleQueue()
        for _ in range(40):
            process = fork.Process(target=child, args=[results])
            process.start()
            process.join()
            assert process.exitcode == 0
        print(sum(results.get() for _ in range(40)))
    """
    # Each child has a copy of memory.
    assert run_python(program, url or "memory") == ("20" if url else "40")


def test_a_child_leaves_its_parents_reservation_alone(redis):
    program = """
        import os, sys, ratewell
        store = ratewell.Store(sys.argv[1], timeout=30)
        with store.reserve("1 concurrent", "jobs"):
            if os.fork() == 0:
                sys.exit()
            os.wait()
            print(store.peek("1 concurrent", "jobs").used)
        print(store.peek("1 concurrent", "jobs").used)
    """
    assert run_python(program, redis.url).split() == ["1", "0"]


def test_exit_with_work_under_way(url):
    program = """
        import asyncio, sys, threading, ratewell
        store = ratewell.Store(sys.argv[1], timeout=30)
        tasks = ratewell.AsyncStore(sys.argv[1], timeout=30)
        held = store.reserve("1 concurrent", "jobs").__enter__()

        all_at_work = threading.Barrier(5)

        def load():
            store.wait("1000/s", "busy")
            all_at_work.wait()
            while True:
                store.wait("1000/s", "busy")

        for _ in range(4):
            threading.Thread(target=load, daemon=True).start()
        loop = asyncio.new_event_loop()
        loop.set_exception_handler(lambda *_: None)
        waiters = [loop.create_task(tasks.wait("1/50ms", "vendor")) for _ in range(50)]
        loop.run_until_complete(waiters[0])
        loop.close()
        all_at_work.wait()
        # The waiters of the closed loop still have their timers, which must fire before
        # the exit.
        assert store.wait("1/50ms", "vendor")
        print("done")
    """
    assert run_python(program, url or "memory") == "done"


def test_prefetched_units_go_back_at_exit(redis):
    printed = run_python(f"""
        from ratewell import Limit, Store
        store = Store("{redis.url}", timeout=30)
        limit = Limit("100000/d", "fixed-window", prefetch=60)
        allowed = sum(store.check(limit, "busy").allowed for _ in range(1000))
        print(allowed, store.stats()["prefetched_checks"] > 0)
    """)
    assert printed == "1000 True"
    assert (
        Store(redis.url, **PATIENT).peek(Limit("100000/d", "fixed-window"), "busy").used
        == 1000
    )


@pytest.mark.parametrize("is_killed", [False, True])
def test_usage_outlasts_a_process_that_ends_in_an_outage(redis, tmp_path, is_killed):
    program = f"""
        import logging, os, pathlib, time, ratewell
        logging.disable()
        store = ratewell.Store("{redis.url}", timeout=0.5, spool="{tmp_path}")
        store.check("1000/month", "acme", 100)
        os.kill({redis.process.pid}, {signal.SIGSTOP})
        store.check("1000/month", "acme", 20)
        store.record("1000/month", "acme", 3)
        if {is_killed}:
            files = lambda: pathlib.Path("{tmp_path}").glob("*/backlogs/*/*")
            saved = lambda: [it for it in files() if it.name.isdigit()]
            while not any('"units":23' in it.read_text() for it in saved()):
                time.sleep(0.01)
            os._exit(0)
    """
    run_python(program)
    redis.process.send_signal(signal.SIGCONT)
    successor = Store(redis.url, spool=tmp_path, **PATIENT)
    eventually(lambda: successor.peek("1000/month", "acme").used == 123)
    eventually(lambda: not list(tmp_path.glob("*/backlogs/*")))
    assert successor.peek("1000/month", "acme").used == 123


def test_prefetched_units_go_back_when_asked(redis):
    store, limit = (
        Store(redis.url, **PATIENT),
        Limit("100000/d", "fixed-window", prefetch=60),
    )
    for _ in range(1000):
        store.check(limit, "busy")
    assert store.stats()["prefetched_checks"] > 0
    store.return_prefetched()
    assert store.peek(limit, "busy").used == 1000

    async def spend_and_return():
        store = AsyncStore(redis.url, **PATIENT)
        for _ in range(1000):
            await store.check(limit, "busy")
        await store.return_prefetched()

    asyncio.run(spend_and_return())
    assert store.peek(limit, "busy").used == 2000


def test_true_is_not_a_time():
    with pytest.raises(
        TypeError, match="prefetch must be seconds or a timedelta, not bool"
    ):
        Limit("100000/d", prefetch=True)


def test_our_thread_takes_over_when_a_lone_caller_stops(redis):
    store = Store(redis.url, **PATIENT)
    for _ in range(20):
        slot = store.reserve("1 concurrent", "k")
        for _ in range(50):
            store.check("1000/s", "k")
        # It is settled in the background, with no call of ours to do the I/O.
        del slot
        eventually(lambda: not redis.client.keys("*conc*"))
    assert store.peek("1 concurrent", "k").used == 0


def test_blocking_and_awaited_calls_take_turns_on_one_thread(redis):
    blocking, awaited = Store(redis.url, **PATIENT), AsyncStore(redis.url, **PATIENT)

    async def main():
        for _ in range(200):
            task = asyncio.create_task(awaited.check("1000/h", "k"))
            await asyncio.sleep(0)
            for _ in range(3):
                blocking.check("1000/h", "k")
            await task
            await awaited.check("1000/h", "k")

    asyncio.run(main())
    assert blocking.peek("1000/h", "k").used == 1000
