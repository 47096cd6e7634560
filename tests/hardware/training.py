"""Trains a small network, and prints the seconds of a step. With an argument, it does so under
torch.profiler, and also prints the number of kernels and their nanoseconds."""

import contextlib
import sys
import time

import torch


def train():
    torch.manual_seed(0)
    layers = [it for _ in range(8) for it in (torch.nn.Linear(2048, 2048), torch.nn.ReLU())]
    model, batch = torch.nn.Sequential(*layers).cuda(), torch.randn(1024, 2048).cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for steps in (20, 200):
        start = time.perf_counter()
        for _ in range(steps):
            optimizer.zero_grad()
            model(batch).square().mean().backward()
            optimizer.step()
        torch.cuda.synchronize()
    return (time.perf_counter() - start) / steps


activities = [torch.profiler.ProfilerActivity.CUDA]
peer = torch.profiler.profile(activities=activities) if sys.argv[1:] else None
with peer or contextlib.nullcontext():
    print(train())
if peer:
    work = [it for it in peer.events() if it.device_type == torch.autograd.DeviceType.CUDA]
    kernels = [it for it in work if not it.name.startswith(("Memcpy", "Memset"))]
    print(len(kernels), 1e3 * sum(it.time_range.elapsed_us() for it in kernels))
