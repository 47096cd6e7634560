"""One greenlet only gives way, and another works. A thread does the same, and a tracer listens."""

import threading
import time

import greenlet


def crunch():
    start, end = time.perf_counter(), time.thread_time() + 0.1
    while time.thread_time() < end:
        for _ in range(10_000):
            pass
    print(time.perf_counter() - start)


def idle_task(busy):
    busy.switch(greenlet.getcurrent())


def busy_task(idle):
    crunch()
    idle.switch()


def forgotten():
    greenlet.getcurrent().parent.switch()


def pair():
    idle, busy = greenlet.greenlet(idle_task), greenlet.greenlet(busy_task)
    idle.switch(busy)
    busy.switch()


def main():
    thread = threading.Thread(target=pair)
    thread.start()
    thread.join()
    earlier = greenlet.settrace(lambda *event: earlier and earlier(*event))
    pair()


main()
left = [greenlet.greenlet(forgotten) for _ in range(2000)]
for each in left:
    each.switch()
