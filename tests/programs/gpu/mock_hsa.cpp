/* An HSA runtime with two GPUs, from AMD's own headers. With -DPROGRAM, one that calls every entry of its table. */
#define AMD_INTERNAL_BUILD
#include <dlfcn.h>
#include <hsa_api_trace.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

extern "C" CoreApiTable *mock_table();

#ifdef PROGRAM
int main() {
    hsa_init();
    hsa_queue_t *queue;
    int status = mock_table()->hsa_queue_create_fn({1}, 2, 3, 0, 0, 6, 7, &queue);
    auto entries = reinterpret_cast<uint64_t (**)()>(&mock_table()->hsa_init_fn);
    for (size_t index = 0; index < (sizeof(CoreApiTable) - sizeof(ApiTableVersion)) / 8; index++)
        if (&entries[index] != (void *)&mock_table()->hsa_queue_create_fn) status |= entries[index]() != 42;
    hsa_shut_down();
    return status || queue != (hsa_queue_t *)19;
}
#else
static CoreApiTable core = {{HSA_CORE_API_TABLE_MAJOR_VERSION, sizeof core}};
static HsaApiTable root = {{HSA_API_TABLE_MAJOR_VERSION, sizeof root}, &core};
static void *tool;

CoreApiTable *mock_table() { return &core; }

static hsa_status_t create_queue(hsa_agent_t agent, uint32_t size, hsa_queue_type32_t type, void (*)(hsa_status_t, hsa_queue_t *, void *),
                                 void *, uint32_t own, uint32_t group, hsa_queue_t **queue) {
    *queue = (hsa_queue_t *)(agent.handle + size + type + own + group);
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_init() {
    for (auto entry = (uint64_t (**)())&core.hsa_init_fn; entry < (void *)(&core + 1); entry++) *entry = [] { return uint64_t(42); };
    core.hsa_queue_create_fn = create_queue;
    if (getenv("MOCK_VERSION")) core.version.major_id = atoi(getenv("MOCK_VERSION"));
    if (getenv("HSA_TOOLS_LIB")) tool = dlopen(getenv("HSA_TOOLS_LIB"), RTLD_LAZY);
    if (tool && !((bool (*)(HsaApiTable *, uint64_t, uint64_t, void *))dlsym(tool, "OnLoad"))(&root, root.version.major_id, 0, 0)) abort();
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_shut_down() {
    if (auto unload = tool ? (void (*)())dlsym(tool, "OnUnload") : nullptr) unload();
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_iterate_agents(hsa_status_t (*visit)(hsa_agent_t, void *), void *data) {
    for (uint64_t handle = 0; handle < 3; handle++) visit({handle}, data);
    return HSA_STATUS_SUCCESS;
}

/* The GPUs come in the reverse order of their addresses. */
hsa_status_t hsa_agent_get_info(hsa_agent_t agent, hsa_agent_info_t attribute, void *value) {
    switch (int(attribute)) {
    case HSA_AGENT_INFO_DEVICE: *(hsa_device_type_t *)value = agent.handle ? HSA_DEVICE_TYPE_GPU : HSA_DEVICE_TYPE_CPU; break;
    case HSA_AGENT_INFO_NAME: strncpy((char *)value, "gfx90a", 64); break;
    case HSA_AMD_AGENT_INFO_PRODUCT_NAME: snprintf((char *)value, 64, "Agent %d", int(agent.handle)); break;
    case HSA_AMD_AGENT_INFO_BDFID: *(uint32_t *)value = (0x12 - agent.handle) << 8; break;
    case HSA_AMD_AGENT_INFO_DOMAIN: *(uint32_t *)value = 0; break;
    case HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT: *(uint32_t *)value = 104; break;
    default: return HSA_STATUS_ERROR_INVALID_ARGUMENT;
    }
    return HSA_STATUS_SUCCESS;
}
#endif
