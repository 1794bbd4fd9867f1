// A job that hangs: in rank 3 one lane waits for a flag, and the other ranks wait for rank 3. SIGUSR1 sets the flag.
// Usage: odd-rank KERNEL-FILE. Without -DWITH_MPI the rank is a variable's, and each waits for a SIGUSR1 of its own.
#include <mockaccel.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#ifdef WITH_MPI
#include <mpi.h>
#endif

enum { THREADS = 128, ODD_RANK = 3 };

static volatile int* data;
static volatile sig_atomic_t is_released;

static void release(int signal) { data[0] = is_released = signal; }

int main(int argc, char** argv) {
#ifdef WITH_MPI
  int rank;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
#else
  int rank = atoi(getenv(getenv("RANK") ? "RANK" : "SLURM_PROCID"));
#endif
  ma_module* module = ma_module_load(argv[1]);
  int* memory = (int*)ma_alloc((THREADS + 1) * sizeof *memory);
  data = memory;
  data[0] = rank != ODD_RANK;
  signal(SIGUSR1, release);
  ma_dim3 grid = {1, 1, 1}, block = {THREADS, 1, 1};
  ma_launch(module, "step", grid, block, &memory, sizeof memory);
  ma_launch(module, "finish", grid, block, &memory, sizeof memory);
  printf("rank %d is process %d\n", rank, getpid());
  fflush(stdout);
  int sum = ma_synchronize();  // @synchronize
  for (int i = 1; i <= THREADS; i++) sum += data[i];
#ifdef WITH_MPI
  MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);  // @reduce
#else
  while (!is_released) usleep(20000);  // @wait
#endif
  printf("rank %d has %d\n", rank, sum);
  fflush(stdout);
#ifdef WITH_MPI
  MPI_Finalize();
#endif
  return 0;
}
