/* Leaks from a function whose name and size the build chooses. */
#include <stdlib.h>

void *volatile block;

__attribute__((noinline)) void NAME(void) { block = malloc(BYTES); }

void run(void) { NAME(), block = 0; }
