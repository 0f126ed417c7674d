// Stands in for a HIP runtime that predates kpack. Prints each wrapper's kind, and keeps each bundle
// as `recorded/N`. With -DHAS_KPACK it looks like a runtime that has the loader.
#include <stdint.h>
#include <stdio.h>
#include <string.h>
struct wrapper { char magic[4]; unsigned version; const unsigned char* data; unsigned long index; };

static uint64_t word(const unsigned char* at) {
  uint64_t value;
  return memcpy(&value, at, 8), value;
}

void** __hipRegisterFatBinary(const struct wrapper* w) {
  static void* handle;
  static int count;
  int split = memcmp(w->magic, "HIPK", 4) == 0;
  puts(split ? "split" : "fat");
  fflush(stdout);
  if (split) return &handle;
  uint64_t at = 32, size = 32;
  for (uint64_t n = word(w->data + 24); n; n--) {
    uint64_t end = word(w->data + at) + word(w->data + at + 8);
    at += 24 + word(w->data + at + 16);
    size = end > size ? end : size;
  }
  char path[32];
  snprintf(path, sizeof path, "recorded/%d", count++);
  FILE* file = fopen(path, "wb");
  fwrite(w->data, at > size ? at : size, 1, file);
  fclose(file);
  return &handle;
}
void __hipUnregisterFatBinary(void) {}
void __hipRegisterFunction(void) {}
void __hipRegisterVar(void) {}
void __hipPopCallConfiguration(void) {}
void __hipPushCallConfiguration(void) {}
void hipLaunchKernel(void) {}
#ifdef HAS_KPACK
void kpack_load_code_object(void) {}
#endif
