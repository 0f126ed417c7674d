// Loads each named library into the global scope, and runs its check.
#include <dlfcn.h>
#include <stdio.h>
int main(int argc, char** argv) {
  for (int i = 1; i < argc; i++) {
    void* library = dlopen(argv[i], RTLD_NOW | RTLD_GLOBAL);
    if (!library) return fprintf(stderr, "%s\n", dlerror()), 1;
    int (*check)(void) = (int (*)(void))dlsym(library, "check_host");
    if (!check || check()) return 2;
  }
  return 0;
}
