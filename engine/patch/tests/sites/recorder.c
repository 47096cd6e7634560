// Preloaded into a test's program, this fills the file $SITES_LOG with pairs of words. Its first
// word counts their bytes.
//
// If the file $SITES_LINK has stubs, it installs them and logs each probe's tag and stack pointer.
// Otherwise it steps through the unchanged program and logs the address of each instruction.

#define _GNU_SOURCE
#include <fcntl.h>
#include <link.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <ucontext.h>

struct link { uint64_t region_address, region_bytes, patch_count; };
struct patch { uint32_t address; uint16_t len; uint8_t before[5], after[5]; };

__attribute__((visibility("hidden"))) uint64_t *log_words, log_bytes;
static uint64_t bias, code_end;

void routine(void);
__asm__(".intel_syntax noprefix\n"
        ".text\n"
        "routine:\n"
        "  pushfq; push rax; push rcx\n"
        "  mov rcx, [rip + log_words]\n"
        "  mov eax, 16\n"
        "  lock xadd [rcx], rax\n"
        "  cmp rax, [rip + log_bytes]\n"
        "  jae 1f\n"
        "  add rcx, rax\n"
        "  mov eax, [rsp + 32]\n"
        "  mov [rcx + 16], rax\n"
        "  lea rax, [rsp + 168]\n"
        "  mov [rcx + 24], rax\n"
        "1: pop rcx; pop rax; popfq\n"
        "  ret 136\n"
        ".att_syntax\n");

static void on_step(int signal, siginfo_t *info, void *context) {
    uint64_t address = ((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP] - bias;
    if (address < code_end && log_words[0] < log_bytes) log_words[(log_words[0] += 16) / 8] = address;
}

// The program itself comes first.
static int open_code(struct dl_phdr_info *module, size_t size, void *unused) {
    bias = module->dlpi_addr;
    for (const ElfW(Phdr) *it = module->dlpi_phdr; it < module->dlpi_phdr + module->dlpi_phnum; it++) {
        if (it->p_type != PT_LOAD || !(it->p_flags & PF_X)) continue;
        uint64_t start = it->p_vaddr & -4096;
        code_end = it->p_vaddr + it->p_memsz;
        if (mprotect((void *)(bias + start), code_end - start, PROT_READ | PROT_WRITE | PROT_EXEC)) abort();
    }
    return 1;
}

static void *map_file(const char *variable, uint64_t *bytes) {
    struct stat status;
    int file = open(getenv(variable), O_RDWR | O_CLOEXEC);
    if (fstat(file, &status)) abort();
    *bytes = status.st_size;
    return mmap(0, *bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
}

static void install(const struct link *link) {
    uint8_t *region = mmap((void *)(bias + link->region_address), link->region_bytes,
                           PROT_READ | PROT_WRITE | PROT_EXEC,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
    const struct patch *patches = (const void *)(link + 1);
    memcpy(region, patches + link->patch_count, link->region_bytes);
    void (*target)(void) = routine;
    memcpy(region, "\xff\x25\0\0\0\0", 6);
    memcpy(region + 6, &target, 8);
    for (const struct patch *it = patches; it < patches + link->patch_count; it++) {
        if (memcmp((void *)(bias + it->address), it->before, it->len)) abort();
        memcpy((void *)(bias + it->address), it->after, it->len);
    }
}

__attribute__((constructor)) static void start(void) {
    uint64_t link_bytes;
    const struct link *link = map_file("SITES_LINK", &link_bytes);
    log_words = map_file("SITES_LOG", &log_bytes);
    log_bytes -= 16;
    unsetenv("LD_PRELOAD");
    dl_iterate_phdr(open_code, 0);
    if (link_bytes > 0) return install(link);
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_step, .sa_flags = SA_SIGINFO}, 0);
    __builtin_ia32_writeeflags_u64(__builtin_ia32_readeflags_u64() | 0x100);
}
