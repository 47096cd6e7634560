/* With -DRUNTIME, a HIP that does nothing unless the SDK takes over its table. Otherwise
   rocprofiler-register, which loads the SDK only if the environment says so. */
#include <dlfcn.h>

#include "mock_device.h"

int rocprofiler_register_library_api_table(void **table);

#ifdef RUNTIME
static void nothing() {}
static void (*table[3])() = {nothing, nothing, nothing};

void device_start(void) {
    rocprofiler_register_library_api_table((void **)table);
    table[0]();
}

void device_launch(int kernel, int device, int queue, uint64_t ns) {
    ((typeof(device_launch) *)table[1])(kernel, device, queue, ns);
}

void device_copy(int to_device, uint64_t bytes, uint64_t ns) { ((typeof(device_copy) *)table[2])(to_device, bytes, ns); }
#else
int rocprofiler_register_library_api_table(void **table) {
    const char *chosen = from_environ("ROCPROFILER_REGISTER_LIBRARY");
    if (!from_environ("ROCPROFILER_REGISTER_FORCE_LOAD")) return 0;
    void *sdk = dlopen(chosen ? chosen : "librocprofiler-sdk.so", RTLD_NOW);
    if (!sdk) abort();
    ((void (*)(void **))dlsym(sdk, "rocprofiler_set_api_table"))(table);
    return 0;
}
#endif
