"""Blocks threads on locks that are held in each way. The test knows who should be named for each."""

import contextlib
import functools
import queue
import sys
import threading
import time

import stage

never = threading.Event()
threads = {}


def start(label, function, *arguments):
    threads[label] = threading.Thread(target=function, args=arguments, daemon=True)
    threads[label].start()


def hold(label, function, *arguments):
    """Starts a thread, and waits until it calls its first argument, which does not return."""
    ready = threading.Event()

    def stay(wait=never.wait):
        ready.set()
        wait()

    start(label, function, stay, *arguments)
    ready.wait()


def enter(lock):
    with lock:
        pass


def inside(stay, lock):
    with lock:
        stay()


def nested(stay, lock):
    with contextlib.nullcontext(), lock, threading.Lock():
        for _ in range(1):
            try:
                raise ValueError
            except ValueError:
                with contextlib.nullcontext():
                    stay()


@contextlib.contextmanager
def harmless():
    yield


def managed(stay, lock):
    with lock, harmless():
        stay()


def joining(stay, lock):
    with lock:
        stay(threading.main_thread().join)


def in_generator(stay, lock):
    def generate():
        with lock:
            yield stay()

    next(generate())


def acquired(stay, lock):
    lock.acquire()
    stay()


def left_before(stay, lock):
    with contextlib.nullcontext(), contextlib.nullcontext(), contextlib.nullcontext(), lock:
        pass
    stay()


def released_by_hand(stay, lock):
    with lock:
        lock.release()
        stay()


def let_go(lock):
    lock.release()


def released_by_helper(stay, lock):
    with lock:
        let_go(lock)
        stay()


class Unlocked:
    def __init__(self, lock):
        self.lock = lock

    def __enter__(self):
        self.lock.release()

    def __exit__(self, *error):
        self.lock.acquire()


@contextlib.contextmanager
def unlocked(lock):
    lock.release()
    yield
    lock.acquire()


def released_by_manager(manager, stay, lock):
    with lock, manager(lock):
        stay()


class Condition(contextlib.nullcontext):
    """It has the name and the attribute of the real one, and takes no lock."""

    def __init__(self, lock):
        super().__init__()
        self._lock = lock


def in_lookalike(stay, lock):
    inside(stay, Condition(lock))


def suspended(stay, lock):
    def generate():
        with lock:
            yield

    generator = generate()
    next(generator)
    stay()


def in_wait(stay, lock, condition):
    with lock:
        stay(condition.wait)


def crossed(first, second, barrier):
    with first:
        barrier.wait()
        with second:
            pass


def twice(lock):
    with lock:
        enter(lock)


def contend(label, lock, holder=inside):
    hold(f"{label}_holder", holder, lock)
    start(label, enter, lock)
    return lock


def every_case():
    plain = contend("plain", threading.Lock())
    start("second", enter, plain)
    start("acquire", lambda: plain.acquire())
    start("timed", lambda: plain.acquire(timeout=1000))
    contend("nested", threading.Lock(), nested)
    contend("managed", threading.Lock(), managed)
    contend("joining", threading.Lock(), joining)
    contend("suspended", threading.Lock(), suspended)
    contend("generator", threading.Lock(), in_generator)
    contend("recursive", threading.RLock())
    contend("recursive_acquired", threading.RLock(), acquired)
    contend("condition", threading.Condition(threading.Lock()))
    contend("recursive_condition", threading.Condition())
    contend("acquired", threading.Lock(), acquired)

    for label, earlier, holder in [
        ("stale", left_before, acquired),
        ("after_stale", left_before, inside),
        ("by_hand", released_by_hand, acquired),
        ("two_inside", released_by_helper, inside),
        ("unlocked_by_class", functools.partial(released_by_manager, Unlocked), acquired),
        ("unlocked_by_generator", functools.partial(released_by_manager, unlocked), acquired),
        ("lookalike", in_lookalike, acquired),
    ]:
        lock = threading.Lock()
        hold(f"{label}_earlier", earlier, lock)
        contend(label, lock, holder)

    for label, holder in [("released", acquired), ("after_wait", inside)]:
        lock = threading.Lock()
        condition = threading.Condition(lock)
        hold(f"{label}_sleeper", in_wait, lock, condition)
        hold(f"{label}_other_sleeper", in_wait, condition, condition)
        contend(label, lock, holder)

    first, second, barrier = threading.Lock(), threading.Lock(), threading.Barrier(2)
    start("left", crossed, first, second, barrier)
    start("right", crossed, second, first, barrier)
    start("itself", twice, threading.Lock())
    start("event", never.wait)
    start("queue", queue.Queue().get)
    start("semaphore", threading.Semaphore(0).acquire)
    start("join", threads["event"].join)
    start("simple_queue", lambda: queue.SimpleQueue().get())


def crowd():
    known, unknown = contend("known", threading.Lock()), contend("unknown", threading.Lock(), acquired)
    for number in range(100):
        start(f"known{number}", enter, known)
        start(f"unknown{number}", enter, unknown)


def pairs():
    for number in range(100):
        contend(f"pair{number}", threading.Lock())


def futexes():
    """What each thread is blocked on, as its system call's first argument."""
    found = {}
    for label, thread in threads.items():
        with open(f"/proc/self/task/{thread.native_id}/syscall") as file:
            call = file.read().split()
        with open(f"/proc/self/task/{thread.native_id}/status") as file:
            switches = [line for line in file if "ctxt_switches" in line]
        found[label] = (int(call[1], 16) if len(call) > 3 else None, switches)
    return found


def settle():
    """A thread cannot say that it has begun to wait, so this looks until none has run since the last look."""
    before = None
    while (now := futexes()) != before or not all(futex for futex, _ in now.values()):
        before = now
        time.sleep(0.02)
    return {f"{label}_futex": futex for label, (futex, _) in now.items()}


{"crowd": crowd, "pairs": pairs}.get(sys._xoptions.get("scene"), every_case)()
stage.introduce()
stage.pause(**settle(), **{label: thread.ident for label, thread in threads.items()})
