/* lukewarm CALLS: calls a function of about a microsecond, whose probes alone stay within the
   default limit on overhead. Prints how many nanoseconds that took. */
#include <stdio.h>
#include <stdlib.h>

#include "now.h"

__attribute__((noipa)) double work(double value) {
    for (int turn = 0; turn < 500; turn++) value = value * 0.999 + 1;
    return value;
}

int main(int count, char **words) {
    if (count < 2) return 2;
    long start = now();
    double value = 0;
    for (long calls = atol(words[1]); calls > 0; calls--) value = work(value);
    printf("%ld %f\n", now() - start, value);
}
