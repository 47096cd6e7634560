/* Each rank writes 4 MB of one file: alone, together, and without blocking. Then it reads 1 MB. */
#include <mpi.h>

#define PART 1000000

static char data[2 * PART];

int main(int count, char **words) {
    int rank;
    MPI_File file;
    MPI_Request request;
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_File_open(MPI_COMM_WORLD, "shared.bin", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    MPI_Offset start = 4L * PART * rank;
    MPI_File_write_at(file, start, data, PART, MPI_BYTE, MPI_STATUS_IGNORE);
    MPI_File_write_at_all(file, start + PART, data, 2 * PART, MPI_BYTE, MPI_STATUS_IGNORE);
    MPI_File_iwrite_at(file, start + 3 * PART, data, PART, MPI_BYTE, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_File_read_at(file, start, data, PART, MPI_BYTE, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    MPI_Finalize();
}
