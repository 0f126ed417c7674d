// Stands in for a HIP runtime, with the habits of the harshest real ones. Prints each wrapper's kind, and keeps what
// HIP would take for each bundle as `recorded/N`. With RECORDER_READS_NOTHING set, it only prints.
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
struct wrapper { char magic[4]; unsigned version; const unsigned char* data; unsigned long index; };

static uint64_t number(const unsigned char* at, int size) {
  uint64_t value = 0;
  return memcpy(&value, at, size), value;
}

static void save(const char* path, const unsigned char* data, uint64_t size) {
  int file = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0666);
  if (write(file, data, size) != (ssize_t)size || close(file)) exit(70);
}

// HIP can be set to take the end of the last entry for the end of a plain bundle.
static uint64_t plain_size(const unsigned char* data) {
  uint64_t at = 32, end = 32;
  for (uint64_t n = number(data + 24, 8); n; n--) {
    end = number(data + at, 8) + number(data + at + 8, 8);
    at += 24 + number(data + at + 16, 8);
  }
  return end;
}

// comgr keeps a compressed bundle under its hash and its decoded size, for all later runs and programs.
static void save_through_cache(const char* path, const unsigned char* data) {
  int width = data[4] == 2 ? 4 : 8;
  char cached[80];
  snprintf(cached, sizeof cached, "comgr-cache/%lx-%lx", number(data + 8 + 2 * width, 8), number(data + 8 + width, width));
  if (access(cached, F_OK)) save(cached, data, number(data + 8, width));
  if (link(cached, path)) exit(70);
}

const void* __hipRegisterFatBinary(const struct wrapper* w) {
  static int count;
  int split = memcmp(w->magic, "HIPK", 4) == 0;
  puts(split ? "split" : "fat");
  fflush(stdout);
  if (split || getenv("RECORDER_READS_NOTHING")) return w;
  // comgr reads this much of any bundle.
  (void)*(const volatile unsigned char*)(w->data + 4095);
  char path[32];
  snprintf(path, sizeof path, "recorded/%03d", count++);
  if (memcmp(w->data, "CCOB", 4) == 0) {
    save_through_cache(path, w->data);
  } else {
    save(path, w->data, plain_size(w->data));
  }
  return w;
}

// HIP may use a bundle until now.
void __hipUnregisterFatBinary(const struct wrapper* w) { (void)*(const volatile unsigned char*)w->data; }
void __hipRegisterFunction(void) {}
void __hipRegisterVar(void) {}
void __hipPopCallConfiguration(void) {}
void __hipPushCallConfiguration(void) {}
void hipLaunchKernel(void) {}
