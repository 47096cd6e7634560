/* Prints the nanoseconds of one call of a mock GPU runtime. With -DMARKERS, those of markers and of a real HIP. */
#include "each.h"

#ifdef MARKERS
#include <nvtx3/nvToolsExt.h>

int roctxRangePushA(const char *), roctxRangePop(void), hipGetLastError(void), hipInit(unsigned);

int main(void) {
    hipInit(0);
    TIME("a call of a real HIP, by its hook", 1, hipGetLastError());
    TIME("a range of NVTX", 1, nvtxRangePushA("solve"); nvtxRangePop());
    TIME("a range of ROCTx", 1, roctxRangePushA("solve"); roctxRangePop());
}
#else
void device_start(void), device_call(void);

int main(void) {
    device_start();
    TIME("a call through " ROUTE, 1, device_call());
}
#endif
