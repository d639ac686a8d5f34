"""Parks a task in each way of awaiting. The test knows a line by the comment at its end."""

import sys
import threading
import types

import stage

stage.introduce()
stage.pause()
asyncio = __import__("asyncio")
if sys.version_info < (3, 11):
    stage.pause()
    sys.exit()

tasks = {}


def spawn(label, coroutine):
    tasks[label] = asyncio.create_task(coroutine)
    return tasks[label]


async def park():
    await asyncio.get_running_loop().create_future()  # park


async def wait_on(awaitable):
    await awaitable  # wait_on


@types.coroutine
def generator():
    yield from park()  # generator


class Awaitable:
    def __await__(self):
        yield from park().__await__()  # __await__


async def stream():
    yield 1
    await park()  # stream


async def iterate():
    async for _ in stream():  # iterate
        pass


async def ask_with_default():
    items = stream()
    await items.__anext__()
    await anext(items, None)  # noqa: F821  # anext


async def slow_to_close():
    try:
        yield 1
    finally:
        await park()  # closing


async def close():
    items = slow_to_close()
    await items.asend(None)
    await items.aclose()  # close


async def roomy():
    a = b = c = d = e = f = g = h = i = j = k = m = n = o = p = q = r = s = t = u = v = w = x = y = z = 0
    row = [a, b, c, d, e, f, g, h, i, j, k, m, n, o, p, q, r, s, t, u, v, w, x, y, z]
    return [a, b, c, d, e, f, g, h, i, j, k, m, n, o, p, q, r, s, t, u, v, w, x, y, z, row, await park()]  # roomy


async def descend(depth):
    await (descend(depth - 1) if depth else park())  # descend


async def spin():
    while True:
        await asyncio.sleep(0)  # spin


async def direct():
    child = spawn("awaited", park())
    child.add_done_callback(print)
    await child  # direct


async def gather():
    await asyncio.gather(spawn("gathered", park()), asyncio.gather(spawn("nested", park())))  # gather


async def group():
    async with asyncio.TaskGroup() as members:  # group
        tasks["member"] = members.create_task(park())


async def preoccupied():
    async with asyncio.TaskGroup() as members:
        tasks["early_member"] = members.create_task(park())
        later = asyncio.gather(spawn("gathered_later", park()))
        await park()  # preoccupied
        await later


async def wait():
    await asyncio.wait([spawn("waited", park())])  # wait


async def wait_for():
    await asyncio.wait_for(spawn("timed", park()), 3600)  # wait_for


async def shield():
    await asyncio.shield(spawn("shielded", park()))  # shield


async def bystander():
    """Its callback holds the task, and is still no proof that the task waits."""
    spawn("unawaited", park()).add_done_callback(asyncio.current_task().set_name)
    await park()  # bystander


class Subclass(asyncio.Task):
    pass


async def elsewhere(ready):
    tasks["elsewhere"] = asyncio.current_task()
    asyncio.get_running_loop().call_soon(ready.set)
    await park()  # elsewhere


async def pause(**facts):
    tasks["pausing"] = asyncio.current_task()
    stage.pause(**facts, **{label: id(task) for label, task in tasks.items()})


async def main():
    for function in iterate, ask_with_default, close, roomy, spin, direct, gather, group, wait, wait_for, shield:
        spawn(function.__name__, function())
    spawn("preoccupied", preoccupied())
    spawn("bystander", bystander())
    spawn("generator", wait_on(generator()))
    spawn("awaitable", wait_on(Awaitable()))
    spawn("deep", descend(100))
    tasks["subclass"] = Subclass(park())
    await spawn("done", asyncio.sleep(0))

    ready = threading.Event()
    thread = threading.Thread(target=asyncio.run, args=[elsewhere(ready)], daemon=True)
    thread.start()
    ready.wait()
    stopped = asyncio.new_event_loop()
    maker = threading.Thread(target=lambda: tasks.update(orphan=stopped.create_task(park())))
    maker.start()
    maker.join()
    for _ in range(5):
        await asyncio.sleep(0)
    await pause(other_thread=thread.ident)

    tasks["main"] = asyncio.current_task()
    if sys.version_info >= (3, 12):
        asyncio.Task(pause(), loop=asyncio.get_running_loop(), eager_start=True)


asyncio.run(main())
