"""Each way in which a call can end and go on."""

import asyncio
import threading


def leaf():
    pass


def numbers():
    try:
        yield leaf()
        yield leaf()
    finally:
        leaf()


def generate():
    for _ in numbers():
        leaf()
    thrown_into = numbers()
    next(thrown_into)
    thrown_into.close()


def fail(depth):
    return fail(depth - 1) if depth else 1 / 0


def catch():
    try:
        fail(1)
    except ZeroDivisionError:
        leaf()


async def task():
    await asyncio.sleep(0)
    leaf()


async def tasks():
    await asyncio.gather(task(), task())


def threads():
    workers = [threading.Thread(target=catch) for _ in range(3)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()


generate()
threads()
asyncio.run(tasks())
