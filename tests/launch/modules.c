// Has HIP load every bundle of any library, and prints how many it loaded and how long the steps took. Each further
// argument is a library whose `run_1` launches a kernel. Link it with -rdynamic and the HIP runtime.
// MAX_MODULES in the environment limits how many bundles it loads.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

int hipInit(unsigned);
int hipFuncGetAttributes(void*, const void*);

// One kernel of each bundle that has any.
static struct { void *module, *kernel; } modules[100000];
static int count;

typedef void Register(void*, void*, void*, void*, unsigned, void*, void*, void*, void*, void*);
void __hipRegisterFunction(void* module, void* kernel, void* a, void* b, unsigned c, void* d, void* e, void* f, void* g, void* h) {
  static Register* real;
  if (!real) real = (Register*)dlsym(RTLD_NEXT, "__hipRegisterFunction");
  if (count == 0 || modules[count - 1].module != module) modules[count].module = module, modules[count++].kernel = kernel;
  real(module, kernel, a, b, c, d, e, f, g, h);
}

static double milliseconds_since_last_call(void) {
  static struct timespec last;
  struct timespec before = last;
  clock_gettime(CLOCK_MONOTONIC, &last);
  return (last.tv_sec - before.tv_sec) * 1e3 + (last.tv_nsec - before.tv_nsec) / 1e6;
}

int main(int argc, char** argv) {
  void* library = NULL;
  milliseconds_since_last_call();
  for (int at = 1; at < argc; at++)
    if (!(library = dlopen(argv[at], RTLD_LAZY))) return puts(dlerror()), 1;
  double opening = milliseconds_since_last_call();
  if (hipInit(0)) return 1;
  double starting = milliseconds_since_last_call();
  int (*run)(void) = dlsym(library, "run_1");
  int sum = run ? run() : 0;
  double launching = milliseconds_since_last_call();

  if (getenv("MAX_MODULES") && atoi(getenv("MAX_MODULES")) < count) count = atoi(getenv("MAX_MODULES"));
  int loaded = 0;
  for (int at = 0; at < count; at++) {
    unsigned attributes[64] = {0};
    loaded += hipFuncGetAttributes(attributes, modules[at].kernel) == 0;
  }
  printf("loaded %d of %d, sum %d; dlopen %.1f ms, hipInit %.1f ms, launch %.1f ms, loading %.1f ms\n", loaded,
         count, sum, opening, starting, launching, milliseconds_since_last_call());
  fflush(stdout);
  _exit(loaded < count);
}
