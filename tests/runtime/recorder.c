// Stands in for a HIP runtime that predates kpack. Prints each wrapper's kind, and keeps each bundle
// as `recorded/N`.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
struct wrapper { char magic[4]; unsigned version; const unsigned char* data; unsigned long index; };

static uint64_t number(const unsigned char* at, int size) {
  uint64_t value = 0;
  return memcpy(&value, at, size), value;
}

static uint64_t bundle_size(const unsigned char* data) {
  if (memcmp(data, "CCOB", 4) == 0) return number(data + 8, data[4] == 2 ? 4 : 8);
  uint64_t at = 32, size = 32;
  for (uint64_t n = number(data + 24, 8); n; n--) {
    uint64_t end = number(data + at, 8) + number(data + at + 8, 8);
    at += 24 + number(data + at + 16, 8);
    size = end > size ? end : size;
  }
  return at > size ? at : size;
}

const void* __hipRegisterFatBinary(const struct wrapper* w) {
  static int count;
  int split = memcmp(w->magic, "HIPK", 4) == 0;
  puts(split ? "split" : "fat");
  fflush(stdout);
  if (split) return w;
  // comgr reads this much of any bundle.
  (void)*(const volatile unsigned char*)(w->data + 4095);
  char path[32];
  snprintf(path, sizeof path, "recorded/%d", count++);
  FILE* file = fopen(path, "wb");
  if (!fwrite(w->data, bundle_size(w->data), 1, file) || fclose(file)) exit(70);
  return w;
}

// HIP may use a bundle until now.
void __hipUnregisterFatBinary(const struct wrapper* w) { (void)*(const volatile unsigned char*)w->data; }
void __hipRegisterFunction(void) {}
void __hipRegisterVar(void) {}
void __hipPopCallConfiguration(void) {}
void __hipPushCallConfiguration(void) {}
void hipLaunchKernel(void) {}
