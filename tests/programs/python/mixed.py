import time

import extension


def callback():
    end = time.thread_time() + 0.15
    while time.thread_time() < end:
        for _ in range(10000):
            pass


def rest():
    start = time.perf_counter()
    time.sleep(0.3)
    print(time.perf_counter() - start)


def solve():
    extension.compute(callback)
    extension.compute(callback)
    rest()


solve()
