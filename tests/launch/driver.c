// Without arguments, it prints each GPU's processor.
// Otherwise it prints what each `run_N` returns. An argument with a slash loads that library, `close` unloads it, and
// a digit chooses a GPU.
#define _GNU_SOURCE
#include <ctype.h>
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

int hipGetDeviceProperties(void*, int);
int hipSetDevice(int);

static int print_gpus(void) {
  // The layout of the properties differs between releases, and only the processor's name begins like this.
  static char properties[1 << 14];
  int gpu = 0;
  for (; hipGetDeviceProperties(properties, gpu) == 0; gpu++) {
    const char* name = memmem(properties + 256, 1 << 13, "gfx", 3);
    if (!name) return 1;
    printf("%.*s\n", (int)strcspn(name, ":"), name);
  }
  return gpu == 0;
}

int main(int argc, char** argv) {
  void* library = RTLD_DEFAULT;
  for (int at = 1; at < argc; at++) {
    if (strchr(argv[at], '/')) {
      if (!(library = dlopen(argv[at], RTLD_NOW))) return 1;
    } else if (strcmp(argv[at], "close") == 0) {
      dlclose(library);
    } else if (isdigit(argv[at][0])) {
      if (hipSetDevice(argv[at][0] - '0')) return 1;
    } else {
      int (*run)(void) = dlsym(library, argv[at]);
      printf("%d;", run ? run() : -2);
      fflush(stdout);
    }
  }
  return argc == 1 && print_gpus();
}
