/* Every form of NVTX's ranges, from NVIDIA's own header. */
#include <nvtx3/nvToolsExt.h>

#include "mock_device.h"

static void *end_range(void *id) {
    nvtxRangeEnd(*(nvtxRangeId_t *)id);
    return 0;
}

int main(void) {
    nvtxDomainHandle_t domain = nvtxDomainCreateA("library");
    nvtxEventAttributes_t registered = {NVTX_VERSION, NVTX_EVENT_ATTRIB_STRUCT_SIZE, .messageType = NVTX_MESSAGE_TYPE_REGISTERED};
    registered.message.registered = nvtxDomainRegisterStringA(domain, "registered");
    nvtxRangeId_t id = nvtxRangeStartA("across threads");
    nvtxRangePushA("outer");
    nvtxRangePushW(L"wide \u00e9");
    nvtxDomainRangePushEx(domain, &registered);
    nvtxMarkA("mark");
    nvtxDomainRangePop(domain);
    nvtxRangePop();
    nvtxRangePop();
    on_another_thread(end_range, &id);
    nvtxRangeStartA("never stopped");
}
