// Stands in for an MPI library, which waits by spinning and has two names for each function.
#include <time.h>

int PMPI_Barrier(int communicator) { return communicator; }

// Its result shows whether all arguments have arrived in their places.
int PMPI_Sendrecv(int a, int b, int c, int d, int e, int f, int g, int h, int i, int j, int k, int l) {
  for (const clock_t end = clock() + CLOCKS_PER_SEC / 50; clock() < end;) {
  }
  return a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g + 8 * h + 9 * i + 10 * j + 11 * k + 12 * l;
}

int MPI_Sendrecv(int, int, int, int, int, int, int, int, int, int, int, int)
    __attribute__((weak, alias("PMPI_Sendrecv")));
