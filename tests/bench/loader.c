// Times one use of a librocm_kpack, and prints the seconds.
// Usage: loader LIBRARY ARCHIVE open | largest NAME | all THREADS
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static int (*open_archive)(const char*, void**), (*count_names)(void*, size_t*), (*get_name)(void*, size_t, const char**);
static int (*get_kernel)(void*, const char*, const char*, void**, size_t*);
static void* archive;
static size_t names, next;

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec / 1e9;
}

static void fetch(const char* name) {
  void* code;
  size_t size;
  if (get_kernel(archive, name, "gfx1030", &code, &size)) exit(1);
  free(code);
}

static void* fetch_all(void* unused) {
  const char* name;
  for (size_t n; (n = __atomic_fetch_add(&next, 1, __ATOMIC_RELAXED)) < 4 * names;)
    get_name(archive, n % names, &name), fetch(name);
  return unused;
}

int main(int argc, char** argv) {
  void* library = dlopen(argv[1], RTLD_NOW);
  open_archive = dlsym(library, "kpack_open");
  count_names = dlsym(library, "kpack_get_binary_count");
  get_name = dlsym(library, "kpack_get_binary");
  get_kernel = dlsym(library, "kpack_get_kernel");
  double start = now();
  if (open_archive(argv[2], &archive)) return 1;
  if (argc > 4) {
    count_names(archive, &names);
    start = now();
    pthread_t threads[64];
    int count = strcmp(argv[3], "all") ? 0 : atoi(argv[4]);
    if (!count) fetch(argv[4]);
    for (int n = 0; n < count; n++) pthread_create(&threads[n], NULL, fetch_all, NULL);
    for (int n = 0; n < count; n++) pthread_join(threads[n], NULL);
  }
  return printf("%.9f\n", now() - start) < 0;
}
