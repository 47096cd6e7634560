/* long_job ROUNDS CALLS PAUSE_US: each round calls `leaf`, and then sleeps. */
#include <stdlib.h>
#include <unistd.h>

#include "traced.h"

TRACED long leaf(long n) { return n * 3 + 1; }

TRACED void one_round(long calls, long pause_us) {
    for (long n = 0; n < calls; n++) leaf(n);
    usleep(pause_us);
    STAY();
}

int main(int count, char **words) {
    if (count != 4) return 2;
    for (long n = atol(words[1]); n > 0; n--) one_round(atol(words[2]), atol(words[3]));
    return 0;
}
