/* stopwatch_reads TURNS EVENT,...: what papi_reads does, through librocsys. */
#include <rocsys.h>
#include <stdio.h>
#include <stdlib.h>

#include "now.h"

int main(int count, char **words) {
    double values[32];
    rocsys_stopwatch_t *watch = count < 3 ? NULL : rocsys_stopwatch_open(NULL, words[2]);
    if (!watch) return fprintf(stderr, "rocsys cannot count here: %s", rocsys_last_error());

    long turns = atol(words[1]), start = now();
    while (turns-- > 0) rocsys_stopwatch_restart(watch), rocsys_stopwatch_read(watch, values, 32);
    printf("%ld\n", now() - start);
}
