"""What other platforms lack, tried on this one."""

import asyncio
import shutil
import threading

import pytest
from rig import PATIENT, TESTS, eventually, run_python

from ratewell import AsyncStore


class LoopOfWindows(asyncio.SelectorEventLoop):
    def add_reader(self, *_):
        raise NotImplementedError


def test_a_loop_that_cannot_watch_a_socket_is_woken_and_leaves_nothing(url):
    store, loop = AsyncStore(url, **PATIENT), LoopOfWindows()

    async def main():
        decisions = await asyncio.gather(*(store.check("5/d", "k") for _ in range(50)))
        assert sum(map(bool, decisions)) == 5
        for _ in range(3):
            assert await store.wait("1/100ms", "k", timeout=30)
        slot = await store.reserve("1 concurrent", "k")
        waiter = asyncio.create_task(store.reserve("1 concurrent", "k", wait=60))
        while store.stats()["waiters"] == 0:
            await asyncio.sleep(0.01)
        return slot, waiter

    _still_open = loop.run_until_complete(main())
    loop.close()
    eventually(lambda: store.stats()["waiters"] == 0)
    eventually(lambda: all(it.name != "ratewell-wake" for it in threading.enumerate()))


@pytest.mark.parametrize("binary", [None, b"built for another system"])
def test_a_missing_or_foreign_binary_says_what_to_do(tmp_path, binary):
    copy = tmp_path / "ratewell"
    shutil.copytree(
        TESTS.parent / "ratewell", copy, ignore=lambda *_: ["_native.abi3.so"]
    )
    if binary:
        (copy / "_native.abi3.so").write_bytes(binary)
    program = """
        import sys
        sys.path.insert(0, sys.argv[1])
        try:
            import ratewell
        except ImportError as error:
            print(error)
    """
    message = run_python(program, str(tmp_path))
    assert message.startswith("Ratewell has no binary for linux on ")
    assert "install Rust" in message
