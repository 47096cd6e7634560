"""Holds arrays of known sizes, and writes one."""

import numpy as np


def build():
    field = np.ones(5_000_000)
    return field, np.zeros(1_000_000)


def smooth(field):
    total = 0.0
    for _ in range(20):
        total += np.ones(20_000).sum()
    copy = field.copy()
    return total + copy[0]


arrays = build()
print(smooth(arrays[0]))
with open("array.bin", "wb") as file:
    file.write(bytes(3_000_000))
