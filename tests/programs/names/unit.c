/* A source file or a library with a static `helper`, which `ENTRY` calls `CALLS` times. */
#include "burn.h"

static SEPARATE void helper(void) { burn(30 + CALLS); }

void ENTRY(void) {
    for (volatile int call = 0; call < CALLS; call++) helper();
}
