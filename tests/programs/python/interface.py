"""The rest of the package."""

import asyncio
import inspect
import os
import pickle
import sys

import omnitrace
import rocsys
from plain import fib, run


@rocsys.user.region("piece")
def pieces():
    yield fib(1)
    yield fib(1)


@rocsys.profile()
async def task():
    await asyncio.sleep(0)
    return fib(0)


async def both():
    async def other():
        run(1)

    return await asyncio.gather(task(), other())


assert omnitrace.config is rocsys.config
assert vars(rocsys.Config()) is vars(rocsys.config)
assert inspect.iscoroutinefunction(task)
assert pickle.loads(pickle.dumps(pieces)) is pieces
rocsys.initialize("named")
rocsys.config.restrict_modules = ["plain|interface"]
assert list(pieces()) == [1, 1]
assert asyncio.run(both()) == [0, None]
rocsys.config.include_args = True
assert rocsys.profile().runcall(fib, 2) == 1
rocsys.config.include_args = False
rocsys.config.include_line = True
rocsys.Profiler().run("fib(1)")
rocsys.config.include_line = False
sys.setprofile(rocsys.profiler_function)
abs(0)
run(0)
rocsys.profiler_finalize()
rocsys.Profiler.condition(lambda: False)
with rocsys.profile():
    run(9)
assert sys.getprofile() is None
rocsys.finalize()
assert rocsys.is_finalized()
assert os.listdir("rocsys-named-output")
