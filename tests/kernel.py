"""Asks the kernel what this user may measure, so that a fault of rocsys never causes a skip."""

import ctypes
import os
import struct

import pytest

PERF_EVENT_OPEN = 298
HARDWARE, SOFTWARE, CACHE = 0, 1, 3
DISABLED, EXCLUDE_KERNEL, EXCLUDE_HYPERVISOR = 1 << 0, 1 << 5, 1 << 6
# The type and the config of each event, as in linux/perf_event.h.
EVENTS = {
    "cycles": (HARDWARE, 0),
    "instructions": (HARDWARE, 1),
    "branches": (HARDWARE, 4),
    "branch-misses": (HARDWARE, 5),
    "task-clock": (SOFTWARE, 1),
    "page-faults": (SOFTWARE, 2),
}
libc = ctypes.CDLL(None, use_errno=True)


def perf_refusal(event):
    """Why this user cannot sample the event in user space, if that is so."""
    kind, config = EVENTS[event]
    flags, size, period = DISABLED | EXCLUDE_KERNEL | EXCLUDE_HYPERVISOR, 128, 1_000_000
    attributes = struct.pack("IIQQQQQ", kind, size, config, period, 0, 0, flags).ljust(size, b"\0")
    pid, cpu, group, options = map(ctypes.c_long, [0, -1, -1, 0])
    descriptor = libc.syscall(PERF_EVENT_OPEN, attributes, pid, cpu, group, options)
    if descriptor < 0:
        return os.strerror(ctypes.get_errno())
    os.close(descriptor)
    return None


def require_events(*events):
    for event in events:
        if refusal := perf_refusal(event):
            pytest.skip(f"perf_event_open refuses {event}: {refusal}")
