// Stands in for the HIP runtime: prints each registered wrapper, and stops on a wrong pointer.
// With STUB_TELLS_RESOLVED set, it tells a bundle that lies in no binary, as the resolver's do, from a fat one.
// With STUB_HASHES set to a processor, it prints a hash of that processor's code in each plain bundle.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
struct wrapper { char magic[4]; unsigned version; const unsigned char* data; unsigned long index; };
struct __attribute__((packed)) entry { unsigned long offset, size, id_size; char id[]; };
static void* handle;
static void print_hash(const unsigned char* bundle, const char* processor) {
  const struct entry* entry = (const void*)(bundle + 32);
  for (unsigned long left = *(const unsigned long*)(bundle + 24); left > 0; left--) {
    if (memmem(entry->id, entry->id_size, processor, strlen(processor))) {
      unsigned long hash = 0;
      for (unsigned long i = 0; i < entry->size; i++) hash = hash * 31 + bundle[entry->offset + i];
      printf("%s %lu %lx\n", processor, entry->size, hash);
    }
    entry = (const void*)(entry->id + entry->id_size);
  }
}
void** __hipRegisterFatBinary(const struct wrapper* w) {
  int split = memcmp(w->magic, "HIPK", 4) == 0;
  int is_map = (w->data[0] & 0xf0) == 0x80 && memcmp(w->data + 2, "kpack_search_paths", 18) == 0;
  int is_bundle = memcmp(w->data, "__CL", 4) == 0 || memcmp(w->data, "CCOB", 4) == 0;
  int resolved = getenv("STUB_TELLS_RESOLVED") && !dladdr(w->data, &(Dl_info){0});
  printf("%s %lu\n", split ? "split" : resolved ? "resolved" : "fat", w->index);
  if (getenv("STUB_HASHES") && memcmp(w->data, "__CL", 4) == 0) print_hash(w->data, getenv("STUB_HASHES"));
  fflush(stdout);
  if (split ? !is_map : !is_bundle) exit(70);
  return &handle;
}
void __hipUnregisterFatBinary(void) {}
void __hipRegisterFunction(void) {}
void __hipRegisterVar(void) {}
void __hipRegisterSurface(void) {}
void __hipRegisterTexture(void) {}
void __hipRegisterManagedVar(void) {}
void __hipPopCallConfiguration(void) {}
void __hipPushCallConfiguration(void) {}
void hipLaunchKernel(void) {}
// What kpack-build takes for a sign of the kpack loader.
const char loader_variable[] = "ROCM_KPACK_PATH";
