// Pausing, sessions and spawning. The first argument names the scene.
#include <mpi.h>
#include <string.h>
#include <unistd.h>

#include "../traced.h"

static int value;

static void exchange(MPI_Comm communicator) {
    int rank;
    MPI_Comm_rank(communicator, &rank);
    rank == 0 ? MPI_Send(&value, 1, MPI_INT, 1, 0, communicator) : MPI_Recv(&value, 1, MPI_INT, 0, 0, communicator, MPI_STATUS_IGNORE);
}

static void spin(double seconds) {
    for (double end = PMPI_Wtime() + seconds; PMPI_Wtime() < end;) STAY();
}

TRACED void shown(void) { spin(0.2), exchange(MPI_COMM_WORLD); STAY(); }

TRACED void hidden(void) { spin(0.3), exchange(MPI_COMM_WORLD); STAY(); }

int main(int count, char **words) {
    MPI_Comm other;
#if MPI_VERSION >= 4
    if (strcmp(words[1], "session") == 0) {
        MPI_Session session;
        MPI_Group group;
        MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
        MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
        MPI_Comm_create_from_group(group, "all", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &other);
        exchange(other);
        MPI_Group_free(&group);
        MPI_Comm_free(&other);
        return MPI_Session_finalize(&session);
    }
#endif
    MPI_Init(&count, &words);
    if (strcmp(words[1], "pause") == 0) {
        shown();
        MPI_Pcontrol(0);
        hidden();
        MPI_Pcontrol(1);
        shown();
    }
    if (strcmp(words[1], "set-up") == 0) {
        int rank;
        MPI_Comm_rank(MPI_COMM_WORLD, &rank);
        MPI_Pcontrol(0);
        usleep(rank == 0 ? 900000 : 0);
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_Pcontrol(1);
        usleep(rank == 1 ? 500000 : 0);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    if (strcmp(words[1], "spawn") == 0) {
        MPI_Comm_spawn(words[0], (char *[]){"child", 0}, 2, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other, MPI_ERRCODES_IGNORE);
        MPI_Barrier(other);
        MPI_Comm_disconnect(&other);
    }
    if (strcmp(words[1], "child") == 0) {
        MPI_Comm_get_parent(&other);
        exchange(MPI_COMM_WORLD);
        MPI_Barrier(other);
        MPI_Comm_disconnect(&other);
    }
    if (strcmp(words[1], "copies") == 0)
        for (int turn = 0; turn < 100; turn++) {
            MPI_Comm_dup(MPI_COMM_WORLD, &other);
            MPI_Barrier(other);
            MPI_Comm_free(&other);
        }
    return MPI_Finalize();
}
