/* Each scenario makes some calls, restricts itself or stops rocsys, and then makes many more. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "scenarios.h"
#include "traced.h"

static volatile long sum;
TRACED void before(void) { sum++; }
TRACED void after(void) { sum++; }

/* These are more events than a ring holds. */
static void go_on(void) {
    for (int turn = 0; turn < 100000; turn++) after();
    CHECK(write(1, "done\n", 5) == 5);
}

static void filter(int call, int action, int otherwise) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 3, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, action),
        BPF_STMT(BPF_RET | BPF_K, otherwise),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {sizeof rules / sizeof *rules, rules};
    CHECK(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    /* As libseccomp does, to learn what the kernel has. */
    CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_STRICT, 1, NULL) && syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, 8));
    CHECK(!syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program));
}

static void strict(void) {
    before();
    CHECK(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT));
    go_on();
    syscall(SYS_exit, 0);
}

static void allows_little(void) { before(), filter(SYS_write, SECCOMP_RET_ALLOW, SECCOMP_RET_KILL_PROCESS), go_on(); }
static void forbids_little(void) { before(), filter(SYS_reboot, SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_ALLOW), go_on(); }
static void no_tsc(void) { before(), CHECK(!prctl(PR_SET_TSC, PR_TSC_SIGSEGV)), go_on(); }

static void while_rocsys_is_stopped(void (*act)(void)) {
    pid_t rocsys = getppid();
    char path[64], state = 0;
    before();
    CHECK(!kill(rocsys, SIGSTOP));
    for (sprintf(path, "/proc/%d/stat", rocsys); state != 'T';) {
        FILE *file = fopen(path, "r");
        CHECK(fscanf(file, "%*d %*s %c", &state) == 1 && !fclose(file));
    }
    act();
    CHECK(!kill(rocsys, SIGCONT));
}

static void open_library(void) { CHECK(dlopen("libz.so.1", RTLD_NOW)), go_on(); }
static void run_program(void) { CHECK(!system("echo done")); }
static void fills_ring(void) { while_rocsys_is_stopped(go_on); }
static void opens(void) { while_rocsys_is_stopped(open_library); }
static void runs(void) { while_rocsys_is_stopped(run_program); }

SCENARIOS(strict, allows_little, forbids_little, no_tsc, fills_ring, opens, runs)
