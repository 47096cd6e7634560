/* Prints the nanoseconds that one call takes, for some kinds of MPI call on one rank. */
#include <mpi.h>

#include "each.h"

int main(void) {
    int one = 1, other, flag;
    MPI_Request request;
    MPI_Comm world = MPI_COMM_WORLD;
    MPI_Init(0, 0);
    TIME("MPI_Comm_rank", 1, MPI_Comm_rank(world, &other));
    TIME("MPI_Allreduce", 1, MPI_Allreduce(&one, &other, 1, MPI_INT, MPI_SUM, world));
    TIME("MPI_Irecv, Send, Wait", 3, MPI_Irecv(&other, 1, MPI_INT, 0, 0, world, &request);
         MPI_Send(&one, 1, MPI_INT, 0, 0, world); MPI_Wait(&request, MPI_STATUS_IGNORE));
    MPI_Irecv(&other, 1, MPI_INT, 0, 0, world, &request);
    TIME("MPI_Test", 1, MPI_Test(&request, &flag, MPI_STATUS_IGNORE));
    MPI_Cancel(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    return MPI_Finalize();
}
