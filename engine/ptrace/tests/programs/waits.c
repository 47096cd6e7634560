// Blocks in the call that is named, until a child ends the wait. It has one thread.
#include "common.h"
#include <linux/futex.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

#define IS(name) (strcmp(argv[1], name) == 0)

static volatile sig_atomic_t was_signalled;
static void note(int signal) { was_signalled = signal; }

int main(int argc, char **argv) {
    CHECK(argc == 2);
    int *word = mmap(NULL, 4, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    int pair[2], listener = socket(AF_UNIX, SOCK_STREAM, 0), epoll = epoll_create1(0);
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0);
    struct sockaddr_un name = {AF_UNIX};
    socklen_t length = sizeof name;
    CHECK(bind(listener, (void *)&name, sizeof name.sun_family) == 0 && listen(listener, 1) == 0);
    CHECK(getsockname(listener, (void *)&name, &length) == 0);
    struct epoll_event event = {EPOLLIN};
    CHECK(epoll_ctl(epoll, EPOLL_CTL_ADD, pair[0], &event) == 0);
    struct timeval long_value = {1000};
    struct timespec long_time = {1000};
    sigset_t user, none, after;
    sigemptyset(&none);
    sigemptyset(&user);
    sigaddset(&user, SIGUSR1);
    sigprocmask(SIG_SETMASK, &user, NULL);
    signal(SIGUSR1, note);
    signal(SIGUSR2, note);

    int needs_signal = IS("sigwaitinfo") || IS("sigsuspend");
    pid_t child = fork();
    if (child == 0) {
        await_end_of_input();
        if (needs_signal || IS("nanosleep")) _exit(kill(getppid(), needs_signal ? SIGUSR1 : SIGUSR2));
        *word = 1;
        syscall(SYS_futex, word, FUTEX_WAKE, 1);
        connect(socket(AF_UNIX, SOCK_STREAM, 0), (void *)&name, length);
        _exit(write(pair[1], "x", 1) != 1);
    }

    char byte;
    struct pollfd input = {pair[0], POLLIN};
    fd_set inputs;
    FD_ZERO(&inputs);
    FD_SET(pair[0], &inputs);
    if (strstr(argv[1], "timed")) {
        setsockopt(pair[0], SOL_SOCKET, SO_RCVTIMEO, &long_value, sizeof long_value);
        setsockopt(listener, SOL_SOCKET, SO_RCVTIMEO, &long_value, sizeof long_value);
    }
    ready();
    if (IS("read") || IS("timed-read")) CHECK(read(pair[0], &byte, 1) == 1);
    else if (IS("accept") || IS("timed-accept")) CHECK(accept(listener, NULL, NULL) >= 0);
    else if (IS("poll")) CHECK(poll(&input, 1, 1000000) == 1);
    else if (IS("ppoll")) CHECK(ppoll(&input, 1, &long_time, &none) == 1);
    else if (IS("select")) CHECK(select(pair[0] + 1, &inputs, NULL, NULL, &long_value) == 1);
    else if (IS("epoll_wait")) CHECK(epoll_wait(epoll, &event, 1, -1) == 1);
    else if (IS("epoll_pwait")) CHECK(epoll_pwait(epoll, &event, 1, 1000000, &none) == 1);
    else if (IS("nanosleep")) CHECK(nanosleep(&long_time, NULL) == -1 && was_signalled);
    else if (IS("sigwaitinfo")) CHECK(sigwaitinfo(&user, NULL) == SIGUSR1);
    else if (IS("sigsuspend")) CHECK(sigsuspend(&none) == -1 && was_signalled);
    else if (IS("wait4")) CHECK(wait4(child, NULL, 0, NULL) == child);
    else {
        CHECK(IS("futex") || IS("timed-futex"));
        long result = syscall(SYS_futex, word, FUTEX_WAIT, 0, IS("futex") ? NULL : &long_time);
        CHECK((result == 0 || errno == EAGAIN) && *word == 1);
    }
    sigprocmask(SIG_SETMASK, NULL, &after);
    CHECK(sigismember(&after, SIGUSR1) && !sigismember(&after, SIGUSR2));
    return ok();
}
