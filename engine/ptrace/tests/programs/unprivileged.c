// Preloaded into a tracer that runs as root, this makes it an ordinary user's.
#include "common.h"

__attribute__((constructor)) static void drop(void) {
    CHECK(setgid(65534) == 0 && setuid(65534) == 0);
}
