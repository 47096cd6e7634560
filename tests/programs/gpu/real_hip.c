/* Calls a real HIP, which answers that there is no device. With an argument, it takes the hook for itself. */
#include <stdint.h>
#include <stdio.h>

#include "../traced.h"

int hipGetDeviceCount(int *), hipMalloc(void **, size_t), hipFree(void *);
__attribute__((weak)) void hipRegisterTracerCallback(int (*)(uint32_t, uint32_t, void *));

static int calls;

static int decline(uint32_t domain, uint32_t number, void *data) { return calls++, -1; }

TRACED void allocate(void) {
    void *memory = 0;
    printf("%d ", hipMalloc(&memory, 64));
    printf("%d ", hipFree(memory));
}

int main(int count, char **words) {
    int devices = 0;
    if (count > 1) hipRegisterTracerCallback(decline);
    printf("%d ", hipGetDeviceCount(&devices));
    allocate();
    allocate();
    printf("%d\n", calls);
}
