"""Python is called back through libffi, by a sort, and by generated code with no frame pointer."""

import ctypes
import mmap
import time

# sub rsp, 0x108; push rbp; xor ebp, ebp; push rbp; call rdi; pop rbp; pop rbp; add rsp, 0x108; ret
CALLER = "4881ec08010000 55 31ed 55 ffd7 5d 5d 4881c408010000 c3"
# Calls are few, as libffi ends each with its frame pointer saved where no sample copies it.
# push rbp; xor ebp, ebp; mov ecx, 20000000; dec ecx; jnz -4; pop rbp; ret
SPINNER = "55 31ed b9002d3101 ffc9 75fc 5d c3"
Action = ctypes.CFUNCTYPE(None)


def burn():
    end = time.thread_time() + 0.2
    while time.thread_time() < end:
        for _ in range(10_000):
            pass


def compiled(code, signature):
    memory = mmap.mmap(
        -1, 4096, mmap.MAP_PRIVATE, mmap.PROT_WRITE | mmap.PROT_EXEC | mmap.PROT_READ
    )
    memory.write(bytes.fromhex(code))
    function = signature(ctypes.addressof(ctypes.c_char.from_buffer(memory)))
    function.memory = memory
    return function


def compare(*_):
    burn()
    return 0


def through_qsort():
    comparison = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(compare)
    ctypes.CDLL(None).qsort((ctypes.c_int * 2)(), 2, 4, comparison)


def through_sort():
    sorted([0], key=compare)


def through_generated():
    compiled(CALLER, ctypes.CFUNCTYPE(None, Action))(Action(compare))


def in_generated():
    spin, end = compiled(SPINNER, Action), time.thread_time() + 0.2
    while time.thread_time() < end:
        spin()


through_qsort()
through_sort()
through_generated()
in_generated()
# The collector reads generated code from the process.
time.sleep(0.1)
