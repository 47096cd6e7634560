/* Each process moves known amounts to the next. The last works for longer than the others. */
#include <shmem.h>
#include <stdio.h>
#include <unistd.h>

static long sent[100], received[100], sum, work[SHMEM_REDUCE_MIN_WRKDATA_SIZE], sync_words[SHMEM_REDUCE_SYNC_SIZE];
static double value;
static int visits;

int main(void) {
    shmem_init();
    int own = shmem_my_pe(), count = shmem_n_pes(), next = (own + 1) % count;
    for (int place = 0; place < SHMEM_REDUCE_SYNC_SIZE; place++) sync_words[place] = SHMEM_SYNC_VALUE;
    sent[0] = own + 1;
    shmem_barrier_all();
    for (int round = 0; round < 10; round++) shmem_long_put(received, sent, 100, next);
    shmem_ctx_putmem(SHMEM_CTX_DEFAULT, received, sent, 24, next);
    shmem_long_iput(received, sent, 2, 2, 5, next);
    shmem_double_p(&value, own + 0.25, next);
    shmem_int_atomic_inc(&visits, 0);
    if (own == count - 1) usleep(500000);
    shmem_barrier_all();
    double fetched = shmem_double_g(&value, next);
    shmem_long_sum_to_all(&sum, sent, 1, 0, 0, count, work, sync_words);
    if (own == 0) printf("%ld %.2f %.2f %d %ld\n", received[0], value, fetched, visits, sum), fflush(stdout);
    shmem_finalize();
    return 0;
}
