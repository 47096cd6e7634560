! Ten reductions and one message, through the binding that a macro chooses.
program reduce
#if defined(USE_F08)
    use mpi_f08
#elif defined(USE_MODULE)
    use mpi
#endif
    implicit none
#if !defined(USE_F08) && !defined(USE_MODULE)
    include 'mpif.h'
#endif
    integer :: rank, total, step, error
    call MPI_Init(error)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
    do step = 1, 10
        call MPI_Allreduce(rank + step, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, error)
    end do
    if (rank == 0) then
        call MPI_Send(total, 1, MPI_INTEGER, 1, 5, MPI_COMM_WORLD, error)
    else
        call MPI_Recv(step, 1, MPI_INTEGER, MPI_ANY_SOURCE, 5, MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)
        print '(i0)', step
    end if
    call MPI_Finalize(error)
end program
