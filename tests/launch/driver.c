// Without arguments, it prints the first GPU's processor.
// Otherwise it prints what each `run_N` returns. An argument with a slash loads that library, and `close` unloads it.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

int hipGetDeviceProperties(void*, int);

static int print_gpu(void) {
  // The layout of the properties differs between releases, and only the processor's name begins like this.
  static char properties[1 << 14];
  const char* name = hipGetDeviceProperties(properties, 0) ? NULL : memmem(properties + 256, 1 << 13, "gfx", 3);
  return !name || printf("%.*s\n", (int)strcspn(name, ":"), name) < 0;
}

int main(int argc, char** argv) {
  void* library = RTLD_DEFAULT;
  for (int at = 1; at < argc; at++) {
    if (strchr(argv[at], '/')) {
      if (!(library = dlopen(argv[at], RTLD_NOW))) return 1;
    } else if (strcmp(argv[at], "close") == 0) {
      dlclose(library);
    } else {
      int (*run)(void) = dlsym(library, argv[at]);
      printf("%d;", run ? run() : -2);
    }
  }
  return argc == 1 && print_gpu();
}
