// Rank 0 never sends what the others wait for.
#include <mpi.h>
#include <unistd.h>

#include <condition_variable>
#include <cstdio>
#include <future>
#include <vector>

template <typename T>
struct Field {
  std::vector<T> cells{1, 2, 3};

  void Exchange(int rank) {
    if (rank > 0) return void(MPI_Recv(cells.data(), 3, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
    std::promise<T> never;
    auto boundary = std::async(std::launch::async, [&] { return never.get_future().get(); });
    printf("rank 0 is process %d\n", getpid());
    fflush(stdout);
    cells[0] = boundary.get();
  }
};

int main(int argc, char** argv) {
  int rank;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  Field<double>().Exchange(rank);
}
