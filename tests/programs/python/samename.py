"""Different functions of one name. A worker calls only some of them."""

import dataclasses
import os

import plain
import rocsys


class Mesh:
    def update(self):
        pass


class Solver:
    def update(self):
        pass


@dataclasses.dataclass
class Point:
    x: int


@dataclasses.dataclass
class Edge:
    x: int


def fib():
    pass


def alone():
    pass


def assemble():
    pass


first, second = lambda: 1, lambda: 2
calls = [Mesh().update, Solver().update, first, second, fib, alone, assemble]
if os.fork() == 0:
    Mesh().update()
    os._exit(0)
os.wait()
for count, call in enumerate([*calls, lambda: Point(0), lambda: Edge(0)], 1):
    for _ in range(count):
        call()
with rocsys.user.region("assemble"):
    plain.fib(1)
