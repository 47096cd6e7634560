/* The program's own readings of the clock, which harness.stamps() reads. They are written at the end,
   so that no system call lies between a reading and what it stands for. */
#pragma once
#include <stdio.h>
#include <time.h>

static struct {
    const char *name;
    int who;
    struct timespec time;
} stamps[64];
static _Atomic int stamp_count;

/* `who` tells threads or ranks apart. */
static inline __attribute__((always_inline)) void stamp(const char *name, int who) {
    int place = stamp_count++;
    stamps[place].name = name, stamps[place].who = who;
    clock_gettime(CLOCK_MONOTONIC, &stamps[place].time);
}

static inline __attribute__((always_inline)) void save_stamps(int rank) {
    char path[32];
    if (stamp_count == 0) return;
    sprintf(path, "stamps-%d", rank);
    FILE *file = fopen(path, "w");
    for (int place = 0; place < stamp_count; place++)
        fprintf(file, "%s %d %ld.%09ld\n", stamps[place].name, stamps[place].who, stamps[place].time.tv_sec, stamps[place].time.tv_nsec);
    fclose(file);
}
