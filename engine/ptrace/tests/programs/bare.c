// A program without any library, for 32 and for 64 bits.
static long call(long number32, long number64, long file, const char *bytes, long count) {
    long result;
#ifdef __i386__
    __asm__ volatile("int $0x80" : "=a"(result) : "a"(number32), "b"(file), "c"(bytes), "d"(count) : "memory");
#else
    __asm__ volatile("syscall" : "=a"(result) : "a"(number64), "D"(file), "S"(bytes), "d"(count) : "memory", "rcx", "r11");
#endif
    return result;
}

void _start(void) {
    char byte = 0;
    call(4, 1, 1, "ready\n", 6);
    call(3, 0, 0, &byte, 1);
    call(4, 1, 1, "ok\n", 3);
    call(1, 60, 0, 0, 0);
}
