/* Loops that are left in every way, and a function that is never called. */
#include <stdio.h>

#include "traced.h"

TRACED long leaf(long n) { return n * 3 + 1; }

TRACED long never_called(long n) { return n * n - 7; }

TRACED long nested(long rows) {
    long sum = 0;
    for (long row = 0; row < rows; row++) /* first loop */
        for (long column = 0; column < rows; column++) sum += leaf(column);
    sum += leaf(sum);
    for (long n = 0; n < 100 * rows; n++) { /* second loop */
        if (leaf(n) == 7 * rows) return sum; /* early return */
        if (leaf(n) > 20) break;
    }
    return leaf(sum) + 1; /* late return */
}

int main(int count, char **words) {
    long first = nested(count), second = nested(count + 2);
    printf("%ld %ld\n", first, second);
    return count > 5 && never_called(count);
}
