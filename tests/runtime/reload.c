// Loads and unloads a library many times, and fails if mappings or descriptors are left behind.
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

static unsigned long held(void) {
  unsigned long start, end, sum = 0;
  FILE* maps = fopen("/proc/self/maps", "r");
  while (fscanf(maps, "%lx-%lx%*[^\n]", &start, &end) == 2) sum += end - start;
  fclose(maps);
  for (int descriptor = 0; descriptor < 1024; descriptor++) sum += fcntl(descriptor, F_GETFD) >= 0;
  return sum;
}

int main(int argc, char** argv) {
  unsigned long first = 0;
  for (int round = 0; round < 20; round++) {
    void* library = argc == 2 ? dlopen(argv[1], RTLD_NOW) : NULL;
    if (!library || dlclose(library)) return 1;
    if (round == 1) first = held();
  }
  return held() != first;
}
