// An MPI job whose rank 2 faults while the others wait for it. Usage: faulty-rank KERNEL-FILE device|host
#include <mockaccel.h>
#include <mpi.h>
#include <string.h>

int main(int argc, char** argv) {
  int rank, size = 64;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  int* data = ma_alloc((2 * size + 1) * sizeof *data);
  if (rank == 2 && strcmp(argv[2], "host") == 0) *(volatile int*)0x40 = 1;  // @host
  ma_dim3 grid = {rank == 2 ? 2 : 1, 1, 1}, block = {size, 1, 1};
  ma_launch(ma_module_load(argv[1]), "crash", grid, block, &data, sizeof data);
  if (ma_synchronize()) MPI_Abort(MPI_COMM_WORLD, 3);
  MPI_Barrier(MPI_COMM_WORLD);
  return MPI_Finalize();
}
