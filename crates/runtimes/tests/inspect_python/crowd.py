"""Parks five thousand tasks under their parents."""

import asyncio
import sys

import stage


async def park():
    await asyncio.get_running_loop().create_future()


async def child():
    await park()


async def gather():
    await asyncio.gather(*[child() for _ in range(9)])


async def group():
    async with asyncio.TaskGroup() as members:
        for _ in range(9):
            members.create_task(child())


async def main():
    parents = [asyncio.create_task(parent()) for parent in [gather, group] * 250]
    for _ in range(5):
        await asyncio.sleep(0)
    stage.pause(parents=len(parents))


stage.introduce()
if sys.version_info < (3, 11):
    stage.pause()
else:
    asyncio.run(main())
