// Loads libraries, which register their code with the HIP runtime that is installed, and prints the seconds.
// MAPPINGS in the environment makes it take so many mappings first.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

int main(int argc, char** argv) {
  struct timespec start, end;
  // Neighbours with the same protection would become one mapping.
  for (int left = getenv("MAPPINGS") ? atoi(getenv("MAPPINGS")) : 0; left > 0; left--)
    mmap(NULL, 4096, left % 2 ? PROT_READ : PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (getenv("MAPPINGS") && !dlopen("libamdhip64.so.5", RTLD_LAZY)) return 1;
  clock_gettime(CLOCK_MONOTONIC, &start);
  for (int at = 1; at < argc; at++)
    if (!dlopen(argv[at], RTLD_LAZY)) return 1;
  clock_gettime(CLOCK_MONOTONIC, &end);
  dprintf(1, "%f\n", end.tv_sec - start.tv_sec + (end.tv_nsec - start.tv_nsec) / 1e9);
  _exit(0);
}
