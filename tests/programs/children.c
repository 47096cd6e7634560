/* children HOW: starts other processes in that way. Each calls `in_child` first, where it can. */
#define _GNU_SOURCE
#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "traced.h"

TRACED long leaf(long n) { return n * 3 + 1; }

TRACED long in_child(long n) { return n * 5 + 1; }

TRACED void *work(void *unused) {
    for (long n = 0; n < 50000; n++) leaf(n);
    return unused;
}

TRACED int is_seven(pid_t child) {
    int status;
    return waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) == 7;
}

TRACED pid_t start(const char *how, int is_first) {
    char *shell[] = {"sh", "-c", "exit 7", NULL};
    pid_t child = -1;
    if (!strcmp(how, "posix_spawn")) posix_spawnp(&child, "sh", NULL, NULL, shell, environ);
    if (!strcmp(how, "fork")) child = fork();
    if (!strcmp(how, "system-call")) child = syscall(SYS_fork);
    if (!strcmp(how, "vfork") && (child = vfork()) == 0) {
        in_child(0);
        execvp("sh", shell);
        _exit(1);
    }
    if (child == 0) {
        /* The first makes more calls than a ring holds. */
        for (long n = 0; n < (is_first ? 40000 : 10); n++) in_child(n);
        exit(7);
    }
    return child;
}

int main(int count, char **words) {
    if (count != 2) return 2;
    if (!strcmp(words[1], "exec")) {
        leaf(0);
        execl("/no/such/program", "missing", NULL);
        leaf(1);
        execlp("sh", "sh", "-c", "echo replaced $LD_PRELOAD; exit 5", NULL);
    }
    if (!strcmp(words[1], "daemon")) {
        leaf(0);
        if (daemon(1, 1)) return 1;
        closefrom(0);
        usleep(300000);
        return in_child(0) - 1;
    }
    if (!strcmp(words[1], "lingerer") && fork() == 0) {
        closefrom(0);
        return sleep(in_child(2) - 1);
    }
    if (!strcmp(words[1], "lingerer")) return leaf(0) - 1;
    if (!strcmp(words[1], "orphan")) {
        int parent_is_gone[2];
        char byte;
        if (pipe(parent_is_gone) == 0 && fork() == 0) {
            close(parent_is_gone[1]);
            in_child(read(parent_is_gone[0], &byte, 1));
            puts("orphaned");
        }
        return leaf(0) - 1;
    }
    pthread_t threads[2];
    int sevens = 0;
    for (int n = 0; n < 2; n++) pthread_create(&threads[n], NULL, work, NULL);
    for (int n = 0; n < 200; n++) sevens += is_seven(start(words[1], n == 0));
    for (int n = 0; n < 2; n++) pthread_join(threads[n], NULL);
    printf("%d\n", sevens);
    return 0;
}
