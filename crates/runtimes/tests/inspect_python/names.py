"""Names threads whose attributes are kept in each of the ways that an instance has."""

import threading

import stage


class Crowded(threading.Thread):
    def __init__(self, **arguments):
        for number in range(300):
            setattr(self, f"attribute{number}", number)
        super().__init__(**arguments)


never = threading.Event()
threads = {
    "plain": threading.Thread(target=never.wait, name="worker-1", daemon=True),
    "wide": threading.Thread(target=never.wait, name="Größe-線", daemon=True),
    "opened": threading.Thread(target=never.wait, name="has a dict", daemon=True),
    "crowded": Crowded(target=never.wait, name="has many attributes", daemon=True),
}
vars(threads["opened"])
for thread in threads.values():
    thread.start()
stage.introduce()
stage.pause(**{label: thread.ident for label, thread in threads.items()})
threads["plain"].name = "renamed"
stage.pause(plain=threads["plain"].ident)
