// Runs a program one instruction at a time, and writes snapshots of it to standard output.
//
//     stepper EVERY PROGRAM [ARGUMENT...]
//
// The true callers in a snapshot come from watching each call and return, and owe nothing to an
// unwind table. With EVERY = 0, snapshots are taken only at the system call `getppid`. A program
// that starts a thread is followed into it.
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAPS = 1, VDSO = 2, SNAPSHOT = 3 };

static struct { uint64_t slot, address; } callers[4096];
static size_t depth;
static int memory;

static void put(uint64_t tag, const void *bytes, uint64_t size) {
    uint64_t header[] = {tag, size};
    fwrite(header, sizeof header, 1, stdout);
    fwrite(bytes, 1, size, stdout);
}

static void put_maps(pid_t task) {
    static char text[1 << 16], vdso[1 << 16];
    sprintf(text, "/proc/%d/maps", task);
    FILE *maps = fopen(text, "r");
    size_t size = fread(text, 1, sizeof text - 1, maps);
    fclose(maps);
    text[size] = 0;
    char *line = strstr(text, "[vdso]");
    if (line) {
        while (line > text && line[-1] != '\n') line--;
        uint64_t start = strtoull(line, &line, 16), end = strtoull(line + 1, NULL, 16);
        put(VDSO, vdso, pread(memory, vdso, end - start, start));
    }
    put(MAPS, text, size);
}

static void put_snapshot(const struct user_regs_struct *r) {
    static uint64_t words[1 << 14];
    uint64_t head[] = {r->rax, r->rdx, r->rcx, r->rbx, r->rsi, r->rdi, r->rbp, r->rsp, r->r8, r->r9,
                       r->r10, r->r11, r->r12, r->r13, r->r14, r->r15, r->rip, depth};
    memcpy(words, head, sizeof head);
    size_t count = sizeof head / 8;
    for (size_t i = depth; i-- > 0;) words[count++] = callers[i].address;
    size_t wanted = (depth ? callers[0].slot - r->rsp : 0) + 64;
    ssize_t size = pread(memory, words + count, wanted < 1 << 16 ? wanted : 1 << 16, r->rsp);
    put(SNAPSHOT, words, 8 * count + (size > 0 ? size : 0));
}

static uint64_t word_at(uint64_t address) {
    uint64_t word = 0;
    return pread(memory, &word, 8, address) == 8 ? word : 0;
}

static void push(uint64_t slot, uint64_t address) {
    callers[depth].slot = slot;
    callers[depth++].address = address;
}

int main(int argc, char **argv) {
    if (argc < 3) return 2;
    long every = atol(argv[1]);
    pid_t task = fork();
    if (task == 0) {
        dup2(2, 1);
        ptrace(PTRACE_TRACEME, 0, 0, 0);
        execv(argv[2], argv + 2);
        _exit(127);
    }
    int status, signal = 0, maps_are_stale = 1, is_entering_handler = 0;
    if (waitpid(task, &status, 0) < 0 || !WIFSTOPPED(status)) return 3;
    ptrace(PTRACE_SETOPTIONS, task, 0, PTRACE_O_EXITKILL | PTRACE_O_TRACECLONE);
    char path[64];
    sprintf(path, "/proc/%d/mem", task);
    memory = open(path, O_RDONLY);

    struct user_regs_struct before = {0}, now;
    for (long count = 0;; count++) {
        ptrace(PTRACE_GETREGS, task, 0, &now);
        while (depth && callers[depth - 1].slot < now.rsp) depth--;
        if (is_entering_handler) {
            push(before.rsp - 1, before.rip);
            push(now.rsp, word_at(now.rsp));
        } else if (now.rsp == before.rsp - 8) {
            uint64_t pushed = word_at(now.rsp);
            if (pushed - before.rip - 2 < 8 && pushed != now.rip) push(now.rsp, pushed);
        }
        int is_system_call = (word_at(now.rip) & 0xffff) == 0x050f;
        if (every ? count % every == 0 : is_system_call && now.rax == SYS_getppid) {
            if (maps_are_stale) put_maps(task);
            maps_are_stale = 0;
            put_snapshot(&now);
        }
        maps_are_stale |= is_system_call;
        before = now;
        is_entering_handler = signal != 0;
        ptrace(PTRACE_SINGLESTEP, task, 0, signal);
        if (waitpid(task, &status, __WALL) < 0) return 4;
        if (!WIFSTOPPED(status)) return WIFEXITED(status) ? WEXITSTATUS(status) : 5;
        signal = WSTOPSIG(status) == SIGTRAP ? 0 : WSTOPSIG(status);
        if (status >> 16 == PTRACE_EVENT_CLONE) {
            unsigned long thread;
            ptrace(PTRACE_GETEVENTMSG, task, 0, &thread);
            waitpid(task = thread, &status, __WALL);
            depth = 0;
        }
    }
}
