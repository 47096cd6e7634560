"""Each scenario has functions that take turns, and prints the CPU and elapsed time of each."""

import hashlib
import os
import sys
import time


def loop():
    total = 0
    for index in range(400_000):
        total += index


def comprehension():
    return len([index * index for index in range(200_000)])


def native_code(data=bytes(1 << 20)):
    for _ in range(30):
        hashlib.md5(data).digest()


def system_calls():
    file = os.open("/dev/zero", os.O_RDONLY)
    for _ in range(200):
        os.read(file, 1 << 20)
    os.close(file)


def tiny(value):
    return value


def many_calls():
    for index in range(200_000):
        tiny(index)


SCENARIOS = {
    "mixed": [loop, comprehension, native_code, system_calls],
    "short_calls": [many_calls, loop, native_code],
}
spent = {phase: [0, 0] for phase in SCENARIOS[sys.argv[1]]}
while sum(cpu for cpu, _ in spent.values()) < 0.8:
    for phase, times in spent.items():
        wall_before, before = time.monotonic(), time.thread_time()
        phase()
        times[0] += time.thread_time() - before
        times[1] += time.monotonic() - wall_before
for phase, (cpu, wall) in spent.items():
    print(phase.__name__, cpu, wall)
