/* Without a device there is no communicator, so each collective is refused. */
#include <nccl.h>
#include <stdio.h>

int main(void) {
    int version;
    printf("%d", ncclGetVersion(&version));
    printf(" %d", ncclBcast(0, 1, ncclInt, 0, 0, 0));
    printf(" %d\n", ncclAlltoAll(0, 0, 1, ncclInt, 0, 0));
}
