/* A linker that folds identical code leaves one function of `used` and `unused`. */
#include "burn.h"

SEPARATE void used(void) { burn(30); }
SEPARATE void unused(void) { burn(30); }
SEPARATE void original(void) { burn(31); }
void second_name(void) __attribute__((weak, alias("original")));

int main(int count, char **arguments) {
    if (count > 5) unused();
    used();
    original();
    return 0;
}
