"""Messages through mpi4py, which opens the MPI library late and in a scope of its own."""

from array import array

from mpi4py import MPI

world = MPI.COMM_WORLD
total = array("d", [world.rank + 1.0])
for _ in range(10):
    world.Allreduce(MPI.IN_PLACE, total)
if world.rank == 0:
    world.send({"total": total[0]}, dest=1, tag=3)
else:
    print(world.recv(source=0, tag=3))
