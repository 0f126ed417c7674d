// Stands in for HIP's DLL. It keeps what HIP would take for each bundle as `recorded/N`, and has the GPUs in the
// variable GPUS. It ends the process if a caller's stack cannot be unwound.
#include <stdint.h>
#include <stdio.h>
#include <windows.h>
#define API __declspec(dllexport)
struct wrapper { char magic[4]; unsigned version; const unsigned char* data; uint64_t index; };
struct dim3 { unsigned x, y, z; };

static void say(const char* line) {
  DWORD written;
  WriteFile(GetStdHandle(STD_OUTPUT_HANDLE), line, strlen(line), &written, NULL);
}

static uint64_t number(const unsigned char* at, int size) {
  uint64_t value = 0;
  return memcpy(&value, at, size), value;
}

// Each frame up to the system's must have unwind data.
static void unwind(void) {
  CONTEXT context;
  RtlCaptureContext(&context);
  for (DWORD64 base = 0; base != (DWORD64)GetModuleHandleA("ntdll.dll");) {
    PRUNTIME_FUNCTION function = RtlLookupFunctionEntry(context.Rip, &base, NULL);
    if (!function) ExitProcess(71);
    void* data;
    DWORD64 frame;
    RtlVirtualUnwind(UNW_FLAG_NHANDLER, base, context.Rip, function, &context, &data, &frame, NULL);
  }
}

static uint64_t size_of(const unsigned char* data) {
  if (memcmp(data, "CCOB", 4) == 0) return number(data + 8, data[4] == 2 ? 4 : 8);
  uint64_t at = 32, end = 32;
  for (uint64_t n = number(data + 24, 8); n; n--) {
    end = number(data + at, 8) + number(data + at + 8, 8);
    at += 24 + number(data + at + 16, 8);
  }
  return end;
}

API const void* __hipRegisterFatBinary(const struct wrapper* w) {
  static int count;
  unwind();
  int split = memcmp(w->magic, "HIPK", 4) == 0;
  say(split ? "split\n" : "fat\n");
  if (split) return w;
  // comgr reads this much of any bundle.
  (void)*(const volatile unsigned char*)(w->data + 4095);
  char path[32];
  snprintf(path, sizeof path, "recorded/%03d", count++);
  FILE* file = fopen(path, "wb");
  if (!file || fwrite(w->data, size_of(w->data), 1, file) != 1 || fclose(file)) ExitProcess(70);
  return w;
}

// HIP may use a bundle until now.
API void __hipUnregisterFatBinary(const struct wrapper* w) { (void)*(const volatile unsigned char*)w->data; }
API void __hipRegisterFunction(void) {}
API void __hipRegisterVar(void) {}
API void __hipPopCallConfiguration(void) {}
API void __hipPushCallConfiguration(void) {}

static const char* gpu(int device) {
  static char list[256];
  list[0] = 0;
  GetEnvironmentVariableA("GPUS", list, sizeof list);
  const char* name = strtok(list, ",");
  while (name && device--) name = strtok(NULL, ",");
  return name;
}

API int hipGetDeviceCount(int* count) {
  for (*count = 0; gpu(*count);) ++*count;
  return *count ? 0 : 100;
}

API int hipGetDeviceProperties(char* properties, int device) {
  memset(properties, 0, 792);
  strcpy(properties + 396, gpu(device));
  return 0;
}

API int hipLaunchKernel(const void* kernel, struct dim3 grid, struct dim3 block, void** arguments, size_t shared, void* stream) {
  unwind();
  return (size_t)kernel + grid.z + block.z + (size_t)arguments + shared + (size_t)stream;
}
