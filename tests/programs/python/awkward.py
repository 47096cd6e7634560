"""Scripts that get in a profiler's way. The argument names one."""

import sys


def leaf(text="text"):
    pass


def greenlets():
    import greenlet

    def down(depth):
        return down(depth - 1) if depth else main.switch()

    sys.setrecursionlimit(100_000)
    main, others = greenlet.getcurrent(), [greenlet.greenlet(down) for _ in range(3)]
    for other in others:
        other.switch(30_000)
    for other in others:
        other.switch()


def subinterpreter():
    interpreters = __import__(
        "_interpreters" if sys.hexversion >> 16 > 0x30C else "_xxsubinterpreters"
    )
    other = interpreters.create()
    interpreters.run_string(other, "def f(): pass\nf()")
    interpreters.destroy(other)


def alarms():
    import signal

    def ring(*_):
        raise TimeoutError

    signal.signal(signal.SIGALRM, ring)
    for _ in range(100):
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.0005)
            for _ in range(10_000_000):
                leaf()
            sys.exit("the handler's exception was swallowed")
        except TimeoutError:
            pass


def profiled_already():
    import rocsys

    seen = []
    sys.setprofile(lambda frame, event, _: event == "call" and seen.append(frame.f_code.co_name))
    rocsys.profile().runcall(leaf)
    leaf()
    sys.setprofile(None)
    assert seen.count("leaf") == 2


def decorators():
    import asyncio

    import rocsys

    class Shapes:
        @rocsys.profile
        @staticmethod
        def static():
            hidden()

        @rocsys.profile()
        @classmethod
        async def stream(cls):
            try:
                await asyncio.sleep(0)
                yield (yield 1)
            except KeyError:
                yield "caught"

    @rocsys.noprofile
    def hidden():
        leaf()

    async def consume():
        assert [it async for it in Shapes.stream()] == [1, None]
        items = Shapes.stream()
        steps = [await items.asend(None), await items.asend(2), await items.athrow(KeyError())]
        assert steps == [1, 2, "caught"]
        await items.aclose()

    Shapes().static()
    asyncio.run(consume())


globals()[sys.argv[1]]()
print("done")
