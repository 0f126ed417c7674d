// Prints the error codes of loading bundles 0 and 1 of a binary for a target. The marker comes on standard input.
#include <rocm_kpack/kpack.h>
#include <stdio.h>

int main(int argc, char** argv) {
  static char marker[1 << 16];
  kpack_cache_t cache;
  if (argc != 3 || !fread(marker, 1, sizeof marker, stdin) || kpack_cache_create(&cache)) return 1;
  int codes[2];
  for (int index = 0; index < 2; index++) {
    void* code;
    size_t size;
    codes[index] = kpack_load_code_object(cache, marker, argv[1], index, (const char**)argv + 2, 1, &code, &size);
  }
  return printf("%d %d\n", codes[0], codes[1]) < 0;
}
