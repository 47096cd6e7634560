/* For nvcc and hipcc. It prints what a profiler must find, with the time that the GPU's own events give. */
#include <cstdio>
#include <vector>

#ifdef __HIP__
#include <hip/hip_runtime.h>
#define API(name) hip##name
#else
#define API(name) cuda##name
#endif

__global__ void solve(float *values) {
    float value = values[blockIdx.x * blockDim.x + threadIdx.x];
    for (int turn = 0; turn < 100000; turn++) value = value * 0.999f + 1;
    values[blockIdx.x * blockDim.x + threadIdx.x] = value;
}

int main() {
    const int launches = 200;
    std::vector<float> host(1 << 20);
    size_t bytes = host.size() * sizeof(float);
    float *device, ms;
    char address[32];
    API(Event_t) begin, end;
    if (API(Malloc)(&device, bytes) || API(DeviceGetPCIBusId)(address, sizeof address, 0) || API(EventCreate)(&begin) ||
        API(EventCreate)(&end) || API(Memcpy)(device, host.data(), bytes, API(MemcpyHostToDevice)))
        return fputs("there is no GPU that works\n", stderr), 1;
    /* The first launch loads the code, so it is not timed. */
    solve<<<host.size() / 256, 256>>>(device);
    int failed = API(EventRecord)(begin);
    for (int launch = 1; launch < launches; launch++) solve<<<host.size() / 256, 256>>>(device);
    failed = failed || API(EventRecord)(end) || API(EventSynchronize)(end) || API(EventElapsedTime)(&ms, begin, end);
    if (failed) return 1;
    printf("%d %f %zu %s\n", launches, 1e6 * ms / (launches - 1), bytes, address);
}
