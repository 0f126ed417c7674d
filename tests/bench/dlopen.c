// Loads a library, which registers its code with the HIP runtime that is installed, and prints the seconds.
#include <dlfcn.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

int main(int argc, char** argv) {
  struct timespec start, end;
  clock_gettime(CLOCK_MONOTONIC, &start);
  if (argc < 2 || !dlopen(argv[1], RTLD_LAZY)) return 1;
  clock_gettime(CLOCK_MONOTONIC, &end);
  dprintf(1, "%f\n", end.tv_sec - start.tv_sec + (end.tv_nsec - start.tv_nsec) / 1e9);
  _exit(0);
}
