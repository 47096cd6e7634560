// Throws through patched functions, and unwinds from every instruction of a few of them.
#include <signal.h>
#include <stdio.h>
#include <unwind.h>

#define OPAQUE extern "C" __attribute__((noinline))

namespace {
volatile int destroyed, steps, lost;
void *volatile outermost;

struct Guard {
    ~Guard() { destroyed = destroyed + 1; }
};

_Unwind_Reason_Code look_for_outermost(_Unwind_Context *context, void *found) {
    *static_cast<bool *>(found) |= reinterpret_cast<void *>(_Unwind_GetIP(context)) == outermost;
    return _URC_NO_REASON;
}

void on_step(int) {
    bool found = false;
    _Unwind_Backtrace(look_for_outermost, &found);
    steps = steps + 1;
    lost = lost + !found;
}
}

// Its entry leaves no room for a jump, so its probe runs in its first call.
asm(".text\n"
    ".type calls_at_once, @function\n"
    "calls_at_once: .cfi_startproc\n"
    "    push %rbx; .cfi_def_cfa_offset 16; .cfi_offset %rbx, -16\n"
    "    call fibonacci\n"
    "    add $1000, %eax\n"
    "    pop %rbx; .cfi_def_cfa_offset 8\n"
    "    ret; .cfi_endproc\n"
    ".size calls_at_once, . - calls_at_once\n");
extern "C" __attribute__((visibility("hidden"))) int calls_at_once(int);

OPAQUE __attribute__((visibility("hidden"))) int fibonacci(int n) {
    return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

OPAQUE void descend(int depth) {
    Guard guard;
    if (depth == 0) throw 42;
    descend(depth - 1);
}

OPAQUE int choose(int way) {
    switch (way) {
    case 0: return destroyed + 11;
    case 1: return fibonacci(3);
    case 2: return fibonacci(4) * 3;
    case 3: return destroyed;
    case 4: return destroyed ^ 5;
    case 5: return destroyed << 2;
    default: return -1;
    }
}

// In assembly, to have exact unwind rules while the flags are on the stack. The moves make room for
// a jump, since an island in padding would have no rules.
asm(".text\n"
    "set_flags: .cfi_startproc\n"
    "    mov %rdi, %rax; mov %rax, %rdi\n"
    "    push %rdi; .cfi_def_cfa_offset 16\n"
    "    popf; .cfi_def_cfa_offset 8\n"
    "    ret; .cfi_endproc\n");
extern "C" __attribute__((visibility("hidden"))) void set_flags(long);

OPAQUE int single_step(volatile int start) {
    const long trap_flag = 0x100;
    outermost = __builtin_return_address(0);
    signal(SIGTRAP, on_step);
    set_flags(trap_flag);
    int sum = calls_at_once(start);
    set_flags(0);
    return sum;
}

// The load is moved to a stub, and its handler is in the same function.
OPAQUE int load_or_catch(volatile int *pointer) {
    try {
        return *pointer;
    } catch (int thrown) {
        return thrown;
    }
}

OPAQUE int exercise() {
    signal(SIGSEGV, [](int number) { throw number; });
    printf("caught signal %d\n", load_or_catch(nullptr));
    signal(SIGSEGV, SIG_DFL);
    try {
        descend(2);
    } catch (int thrown) {
        printf("caught %d after %d destructors\n", thrown, destroyed);
    }
    int sum = single_step(4);
    fprintf(stderr, "%d %d", steps, lost);
    for (volatile int way = 0; way < 7; way = way + 1) sum += choose(way);
    return sum;
}
