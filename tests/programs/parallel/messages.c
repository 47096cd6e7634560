// MPI in the ways that make matching hard. The first argument names the scene.
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "../stamps.h"

static int rank, size;
static int data[1 << 16], other[1 << 16];
#define WORLD MPI_COMM_WORLD

__attribute__((noinline)) void f(void) { __asm__ volatile(".fill 12, 1, 0x90"); }

__attribute__((noinline)) void work(int milliseconds) {
    usleep(milliseconds * 1000);
    __asm__ volatile("");
}

// Each message has its own size, by which a test tells that a flow joins the right ends.
static void kinds(void) {
    int next = (rank + 1) % size, before = (rank + size - 1) % size, flag = 0, index, count;
    MPI_Request requests[4];
    MPI_Status status;
    MPI_Message message;
    MPI_Sendrecv(data, 1, MPI_INT, next, 1, other, 9, MPI_INT, before, 1, WORLD, &status);
    MPI_Get_count(&status, MPI_INT, &count);
    printf("%d got %d from %d\n", rank, count, status.MPI_SOURCE);

    MPI_Irecv(other, 99, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &requests[0]);
    MPI_Irecv(other + 99, 99, MPI_INT, before, 2, WORLD, &requests[1]);
    MPI_Isend(data, 2, MPI_INT, next, 2, WORLD, &requests[2]);
    MPI_Isend(data, 3, MPI_INT, next, 2, WORLD, &requests[3]);
    while (!flag) MPI_Test(&requests[1], &flag, MPI_STATUS_IGNORE);
    MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);

    MPI_Comm reversed;
    MPI_Comm_split(WORLD, 0, -rank, &reversed);
    MPI_Recv_init(other, 99, MPI_INT, size - 1 - before, 3, reversed, &requests[0]);
    MPI_Send_init(data, 4, MPI_INT, size - 1 - next, 3, reversed, &requests[1]);
    for (int turn = 0; turn < 2; turn++) {
        MPI_Startall(2, requests);
        MPI_Waitany(2, requests, &index, MPI_STATUS_IGNORE);
        MPI_Waitany(2, requests, &index, MPI_STATUS_IGNORE);
    }
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
    MPI_Comm_free(&reversed);

    MPI_Irecv(other, 99, MPI_INT, before, 4, WORLD, &requests[0]);
    MPI_Cancel(&requests[0]);
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    MPI_Barrier(WORLD);
    MPI_Isend(data, 5, MPI_INT, next, 4, WORLD, &requests[0]);
    MPI_Mprobe(MPI_ANY_SOURCE, 4, WORLD, &message, MPI_STATUS_IGNORE);
    MPI_Mrecv(other, 99, MPI_INT, &message, MPI_STATUS_IGNORE);
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    MPI_Send(data, 6, MPI_INT, MPI_PROC_NULL, 5, WORLD);
}

static void collectives(void) {
    MPI_Barrier(WORLD);
    MPI_Alltoall(data, 2, MPI_INT, other, 2, MPI_INT, WORLD);
    MPI_Allgather(data, 3, MPI_INT, other, 3, MPI_INT, WORLD);
    MPI_Allreduce(MPI_IN_PLACE, data, 4, MPI_INT, MPI_SUM, WORLD);
    MPI_Bcast(data, 5, MPI_INT, 1, WORLD);
    MPI_Reduce(data, other, 6, MPI_INT, MPI_SUM, 1, WORLD);
    MPI_Scatter(data, 7, MPI_INT, other, 7, MPI_INT, 0, WORLD);
    MPI_Gather(rank == 0 ? MPI_IN_PLACE : data, 8, MPI_INT, other, 8, MPI_INT, 0, WORLD);
    MPI_File file;
    MPI_File_open(WORLD, "file", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    MPI_File_write_at_all(file, rank * 36, data, 9, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    MPI_Win window;
    int *shared;
    MPI_Win_allocate(400, 4, MPI_INFO_NULL, WORLD, &shared, &window);
    MPI_Win_fence(0, window);
    MPI_Put(data, 10, MPI_INT, (rank + 1) % size, 0, 10, MPI_INT, window);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
}

static void ping_pong(int turns) {
    for (int turn = 0; turn < turns; turn++) {
        if (rank == 0) MPI_Send(data, 1, MPI_INT, 1, 0, WORLD);
        MPI_Recv(other, 1, MPI_INT, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
        if (rank == 1) MPI_Send(data, 1, MPI_INT, 0, 0, WORLD);
    }
}

// MPI starts on one thread, and others use it at once.
static void *exchange(void *tag) {
    int got;
    work(rank == 1 ? 400 : 0);
    for (int turn = 0; turn < 50; turn++)
        MPI_Sendrecv(data, 1, MPI_INT, 1 - rank, (long)tag, &got, 1, MPI_INT, 1 - rank, (long)tag, WORLD, MPI_STATUS_IGNORE);
    return 0;
}

// A probe that waits, a message that is too long, and copies that the ranks begin in different orders.
static void awkward(void) {
    MPI_Comm parents[2] = {WORLD}, copies[2];
    MPI_Request requests[2];
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_dup(WORLD, &parents[1]);
    for (int turn = 0; turn < 2; turn++) MPI_Comm_idup(parents[turn ^ rank], &copies[turn ^ rank], &requests[turn]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    work(rank == 0 ? 300 : 0);
    stamp("send", rank);
    if (rank == 1) MPI_Probe(MPI_ANY_SOURCE, 1, copies[1], MPI_STATUS_IGNORE);
    int sizes[] = {1, 9, 2};
    for (int turn = 0; turn < 3; turn++) {
        MPI_Comm communicator = turn == 0 ? copies[1] : WORLD;
        if (rank == 0) MPI_Send(data, sizes[turn], MPI_INT, 1, 1, communicator);
        if (rank == 1) MPI_Recv(other, 2, MPI_INT, 0, 1, communicator, MPI_STATUS_IGNORE);
    }
}

static int is(char **words, const char *scene) { return strcmp(words[1], scene) == 0; }

int main(int count, char **words) {
    int provided;
    MPI_Init_thread(&count, &words, is(words, "threads") ? MPI_THREAD_MULTIPLE : MPI_THREAD_FUNNELED, &provided);
    if (is(words, "pairs")) {
        // It never asks for its rank in the world.
        MPI_Comm pair;
        char *own = getenv("PMI_RANK") ? getenv("PMI_RANK") : getenv("OMPI_COMM_WORLD_RANK");
        MPI_Comm_split(WORLD, atoi(own) / 2, 0, &pair);
        MPI_Comm_rank(pair, &rank);
        MPI_Sendrecv_replace(data, 1, MPI_INT, 1 - rank, 0, 1 - rank, 0, pair, MPI_STATUS_IGNORE);
        return MPI_Finalize();
    }
    MPI_Comm_size(WORLD, &size);
    MPI_Comm_rank(WORLD, &rank);
    if (is(words, "kinds")) kinds();
    if (is(words, "collectives")) collectives();
    if (is(words, "ping-pong")) ping_pong(atoi(words[2]));
    if (is(words, "awkward")) awkward();
    if (is(words, "threads")) {
        pthread_t threads[2];
        for (long tag = 0; tag < 2; tag++) pthread_create(&threads[tag], 0, exchange, (void *)tag);
        for (int tag = 0; tag < 2; tag++) pthread_join(threads[tag], 0);
    }
    if (is(words, "counts"))
        for (int call = 0; call <= rank; call++) f();
    if (is(words, "imbalance"))
        for (int step = 0; step < 3; step++) {
            stamp("work", rank);
            work(rank == 2 ? 300 : 20);
            stamp("reduce", rank);
            MPI_Allreduce(MPI_IN_PLACE, data, 1, MPI_INT, MPI_SUM, WORLD);
        }
    if (is(words, "late")) {
        // First the sender is late, and then the receiver.
        MPI_Barrier(WORLD);
        work(rank == 0 ? 300 : 0);
        stamp("send", rank);
        rank == 0 ? MPI_Send(data, 1, MPI_INT, 1, 0, WORLD) : MPI_Recv(data, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
        work(rank == 1 ? 600 : 0);
        stamp("receive", rank);
        rank == 0 ? MPI_Ssend(data, 1, MPI_INT, 1, 0, WORLD) : MPI_Recv(data, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    }
    if (is(words, "abort") || is(words, "crash")) {
        f();
        MPI_Barrier(WORLD);
        if (rank == 1) is(words, "abort") ? MPI_Abort(WORLD, 7) : raise(SIGSEGV);
        MPI_Barrier(WORLD);
    }
    if (is(words, "finalize")) f();
    int status = MPI_Finalize();
    if (is(words, "finalize")) f();
    save_stamps(rank);
    return status;
}
