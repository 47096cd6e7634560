/* Has 10,000 functions, and reads the clock until SIGTERM. Prints the nanoseconds of its longest
   pause, and of all that took over a millisecond. */
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>

#include "now.h"

#define ONE(n) __attribute__((noipa)) long work##n(long x) { return x * 1##n + 1000; }
#define TEN(of, n) of(n##0) of(n##1) of(n##2) of(n##3) of(n##4) of(n##5) of(n##6) of(n##7) of(n##8) of(n##9)
#define TENS(n) ONE(n##0) ONE(n##1) ONE(n##2) ONE(n##3) ONE(n##4) ONE(n##5) ONE(n##6) ONE(n##7) ONE(n##8) ONE(n##9)
#define HUNDRED(n) TEN(TENS, n)
#define THOUSAND(n) HUNDRED(n##0) HUNDRED(n##1) HUNDRED(n##2) HUNDRED(n##3) HUNDRED(n##4) \
    HUNDRED(n##5) HUNDRED(n##6) HUNDRED(n##7) HUNDRED(n##8) HUNDRED(n##9)
THOUSAND(0) THOUSAND(1) THOUSAND(2) THOUSAND(3) THOUSAND(4)
THOUSAND(5) THOUSAND(6) THOUSAND(7) THOUSAND(8) THOUSAND(9)

static volatile sig_atomic_t is_over;

static void end(int number) { is_over = number; }

int main(void) {
    long longest = 0, all = 0;
    signal(SIGTERM, end);
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    puts("ready");
    fflush(stdout);
    for (long before = now(), after; !is_over; before = after) {
        long pause = (after = now()) - before;
        if (pause > longest) longest = pause;
        if (pause > 1000000) all += pause;
    }
    printf("%ld %ld\n", longest, all);
}
