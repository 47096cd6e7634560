/* Registers two components, and adds known amounts to them in nested regions on two threads. */
#include <pthread.h>
#include <rocsys.h>
#include <stdio.h>
#include <stdlib.h>

static __thread uint64_t items;

static uint64_t read_items(void *scale) { return items * (uintptr_t)scale; }

static __attribute__((noinline)) void helper(void) {
    rocsys_push_region("inner");
    items += 3;
    rocsys_pop_region("inner");
}

static void *work(void *rounds) {
    rocsys_push_region("outer");
    items += 7;
    for (uintptr_t round = 0; round < (uintptr_t)rounds; round++) helper();
    rocsys_pop_region("outer");
    return NULL;
}

int main(int count, char **words) {
    void *rounds = (void *)(uintptr_t)atol(words[count - 1]);
    pthread_t thread;
    if (rocsys_register_component("items", "Items", "count", read_items, (void *)1)) return 1;
    if (rocsys_register_component("summary", "Their bytes", "bytes", read_items, (void *)8)) return 1;
    if (!rocsys_register_component("items", "Again", "count", read_items, NULL)) return 1;
    puts(rocsys_last_error());
    if (!rocsys_register_component("../x", "A path", "count", read_items, NULL)) return 1;
    puts(rocsys_last_error());
    pthread_create(&thread, NULL, work, rounds);
    work(rounds);
    return pthread_join(thread, NULL);
}
