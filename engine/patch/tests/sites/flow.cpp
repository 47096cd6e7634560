// Many shapes of control flow. The program calls `ahead` before each outer loop, `inside` only
// within loops, and `outside` only where its function runs none.

#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>

#define FUNCTION extern "C" __attribute__((noinline))

static volatile unsigned hash, one = 1;
static jmp_buf recovery;

FUNCTION void ahead() { hash = hash * 3 + 1; }
FUNCTION void inside(unsigned value) { hash = hash * 31 + value; }
FUNCTION void outside(unsigned value) { hash = hash * 17 + value; }
FUNCTION __attribute__((cold)) void rarely(unsigned value) { hash = hash ^ value; }
FUNCTION void never_called(int n) { while (n--) inside(n); }

FUNCTION void throw_if(bool wanted) { if (wanted) throw 7; }
FUNCTION void jump_if(bool wanted) { if (wanted) longjmp(recovery, 1); }

FUNCTION void nested(int n) {
    ahead();
    for (int i = 0; i < n; i++)
        for (int j = 0; j <= i; j++) inside(i * j);
    outside(1);
}

FUNCTION void two_in_a_row(int n) {
    ahead();
    for (int i = 0; i < n; i++) inside(i);
    ahead();
    do inside(n); while (--n);
    outside(2);
}

FUNCTION int many_ways_out(int n, int stop) {
    ahead();
    for (int i = 0; i < n; i++) {
        inside(i);
        if (i == stop) break;
        if (i & one) continue;
        if (i == 2 * stop - 20) return i;
        if (i == 3 * stop - 60) goto far;
    }
    outside(3);
    return -1;
far:
    outside(4);
    return -2;
}

FUNCTION void two_ways_in(int n) {
    ahead();
    if (n & 1) goto middle;
    do {
        inside(1);
    middle:
        // Optimizers copy this before the loop, so it may not say where it is.
        hash = hash + n;
    } while (--n > 0);
    outside(5);
}

#define CASES(call) \
    case 0: call(9); break; \
    case 1: hash = hash + 1; \
    case 2: call(hash); break; \
    case 3: hash = hash << 1; break; \
    case 4: call(4); call(5); break; \
    case 5: hash = ~hash; break; \
    case 7: hash = hash / 3; break;

FUNCTION void switch_in_loop(int n) {
    ahead();
    for (int i = 0;; i++) {
        switch (i % n) {
            CASES(inside)
            case 8: return outside(6);
        }
    }
}

FUNCTION void switches_make_no_loop(int first, int second) {
    switch (first) { CASES(outside) }
    outside(7);
    switch (second) { CASES(outside) }
    outside(8);
}

FUNCTION void computed_goto(const char *code) {
    static void *const labels[] = {&&add, &&shift, &&stop};
    ahead();
    goto *labels[*code++ - '0'];
add:
    inside(1);
    goto *labels[*code++ - '0'];
shift:
    inside(hash >> 3);
    goto *labels[*code++ - '0'];
stop:
    outside(9);
}

FUNCTION void cold_part(int n) {
    ahead();
    for (int i = 0; i < n; i++) {
        if (i * one == 3) rarely(i), inside(77), rarely(n);
        if (hash == 12345) abort();
        inside(i);
    }
    outside(10);
}

FUNCTION void catches_inside(int n) {
    ahead();
    for (int i = 0; i < n; i++) {
        try { throw_if(i * one == 1); } catch (int) { hash = hash + 5; }
        inside(i);
    }
    outside(11);
}

FUNCTION void catches_outside(int n) {
    ahead();
    try {
        for (int i = 0; i < n; i++) inside(i), throw_if(i * one == 2);
    } catch (int) {
        outside(12);
    }
    outside(13);
}

FUNCTION void left_by_longjmp(int n) {
    if (setjmp(recovery)) return outside(14);
    ahead();
    for (int i = 0; i < n; i++) inside(i), jump_if(i * one == 2);
}

FUNCTION void recursive(int depth) {
    ahead();
    for (unsigned i = 0; i < 2 * one; i++) {
        if (depth) recursive(depth - 1);
        inside(i);
    }
    outside(15);
    // A tail call would be a sibling of this call, and so in the loop of the one above.
    hash = hash + 1;
}

// It calls nothing, so without optimization its variables lie in the red zone.
FUNCTION unsigned leaf(unsigned n) {
    unsigned steps = 0;
    do n = n & 1 ? 3 * n + 1 : n / 2, steps += n < 9 ? 1 : n == 9 ? 2 : 3; while (n != 1);
    return steps;
}

// Its loop starts with the function, and passes the carry flag from block to block.
extern "C" unsigned carries(unsigned n, unsigned sum);
__asm__(".pushsection .text\n.type carries, @function\ncarries:\n.cfi_startproc\n"
        "1: add $0x70000001, %esi\n jmp 2f\n"
        "2: adc $0, %esi\n dec %edi\n jnz 1b\n"
        "mov %esi, %eax\n adc $0, %eax\n ret\n"
        ".cfi_endproc\n.size carries, . - carries\n.popsection");

int main() {
    int n = 9 * one;
    nested(n);
    two_in_a_row(n);
    outside(many_ways_out(n, 3) + many_ways_out(n, 12) + many_ways_out(n, 22) + many_ways_out(n, n));
    two_ways_in(n);
    two_ways_in(n + 1);
    switch_in_loop(n);
    switches_make_no_loop(n - 8, n - 5);
    switches_make_no_loop(n - 2, n);
    computed_goto(one ? "001102" : "2");
    cold_part(n);
    catches_inside(n);
    catches_outside(n);
    left_by_longjmp(n);
    recursive(n - 7);
    ahead();
    outside(leaf(n * 3));
    ahead();
    outside(carries(n, 5));
    printf("%u\n", hash);
}
