/* AMD SMI for one MI300 with two partitions, at the address of fake-amdgpu's first device.
   With MOVED, it is a later version whose table has another layout. */
#include <stdint.h>
#include <string.h>
#include <time.h>

enum { INVALID = 1, NOT_SUPPORTED = 2, NOT_STARTED = 32 };

struct metrics {
    uint8_t header[4];
    uint16_t temperatures[6], activities[3], average_socket_power;
    uint64_t energy, system_clock;
    uint16_t average_clocks[7], current_gfxclk, current_clocks[6];
    uint32_t throttle_status;
    uint16_t fan, pcie_width, pcie_speed;
    uint32_t accumulated_activities[2];
    uint16_t hbm_temperatures[4];
    uint64_t firmware_time;
    uint16_t voltages[3];
    uint64_t independent_throttle_status;
#ifdef MOVED
    uint64_t inserted[2];
#endif
    uint16_t current_socket_power, vcn_activity[4];
    uint32_t lock_status;
    uint16_t xgmi_width, xgmi_speed;
    uint64_t pcie_bandwidth_acc, pcie_bandwidth_inst, pcie_errors[3];
    uint64_t xgmi_read_data_acc[8], xgmi_write_data_acc[8];
    uint16_t current_gfxclks[8];
    uint8_t rest[4216];
};

static int is_started, partitions[2];

int amdsmi_init(uint64_t flags) { return (is_started = flags == 2) ? 0 : INVALID; }

int amdsmi_shut_down(void) { return is_started = 0; }

int amdsmi_get_lib_version(uint32_t *version) {
#ifdef MOVED
    *version = 27;
#else
    *version = 26;
#endif
    return 0;
}

int amdsmi_get_socket_handles(uint32_t *count, void **handles) {
    if (handles && *count) handles[0] = partitions;
    *count = 1;
    return is_started ? 0 : NOT_STARTED;
}

int amdsmi_get_processor_handles(void *socket, uint32_t *count, void **handles) {
    if (!handles || *count > 2) *count = 2;
    for (uint32_t i = 0; handles && i < *count; i++) handles[i] = &partitions[i];
    return socket == partitions ? 0 : INVALID;
}

int amdsmi_get_gpu_bdf_id(int *handle, uint64_t *id) {
    *id = (uint64_t)(handle - partitions) << 28 | 0x1000;
    return 0;
}

int amdsmi_get_gpu_activity(int *handle, uint32_t *usage) {
    memset(usage, 0xff, 64);
    usage[0] = 77;
    return handle == partitions ? 0 : NOT_SUPPORTED;
}

int amdsmi_get_gpu_memory_usage(int *handle, int kind, uint64_t *bytes) {
    *bytes = 3000000000;
    return handle == partitions && kind == 0 ? 0 : NOT_SUPPORTED;
}

int amdsmi_get_temp_metric(int *handle, int sensor, int metric, int64_t *degrees) {
    *degrees = 61;
    return handle == partitions && sensor == 1 && metric == 0 ? 0 : NOT_SUPPORTED;
}

int amdsmi_get_clock_info(int *handle, int kind, uint32_t *info) {
    memset(info, 0, 32);
    info[0] = kind == 0 ? 2100 : 1300;
    return handle == partitions && (kind == 0 || kind == 4) ? 0 : NOT_SUPPORTED;
}

/* Each of seven links reads 1 GB and writes 2 GB a second. */
int amdsmi_get_gpu_metrics_info(int *handle, struct metrics *table) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    uint64_t microseconds = now.tv_sec * 1000000ull + now.tv_nsec / 1000;
    memset(table, 0xff, sizeof *table);
    table->current_socket_power = 550;
    table->current_gfxclk = table->current_gfxclks[0] = 2100;
    table->pcie_bandwidth_inst = 8000;
    for (int link = 1; link < 8; link++) {
        table->xgmi_read_data_acc[link] = microseconds;
        table->xgmi_write_data_acc[link] = 2 * microseconds;
    }
    return handle == partitions ? 0 : NOT_SUPPORTED;
}
