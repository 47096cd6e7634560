/* Ends when it has taken 2.5 ms of CPU time, which is less than a period of the samples. */
#include <time.h>

int main(void) {
    while (clock() < CLOCKS_PER_SEC / 400)
        for (volatile int turn = 0; turn < 5000; turn++) {}
}
