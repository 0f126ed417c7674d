// Passes through every function and error code of librocm_kpack. It is valid C and C++.
// e2e/runtime.rs prepares the current folder. `expected/N` is the gfx90a code of wrapper N.
#include <rocm_kpack/kpack.h>

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#define CHECK(it) ((it) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #it), exit(1)))
#define OK(call) CHECK((call) == KPACK_SUCCESS)
#define FAILS(call, code) CHECK((call) == KPACK_ERROR_##code)
#define WRAPPERS 12
#define DEVICE "amdgcn-amd-amdhsa--gfx90a:sramecc+:xnack-"

typedef struct { void* data; size_t size; } block;
static block marker, expected[WRAPPERS];
static kpack_cache_t cache;

static block slurp(const char* path) {
  block file = {malloc(1 << 20), 0};
  FILE* stream = fopen(path, "rb");
  CHECK(stream);
  file.size = fread(file.data, 1, 1 << 20, stream);
  fclose(stream);
  return file;
}

static bool is_expected(block code, unsigned index) {
  return code.size == expected[index].size && !memcmp(code.data, expected[index].data, code.size);
}

static kpack_error_t load(const void* from, const char* binary, unsigned index, const char* target) {
  const char* targets[] = {NULL, "", target};
  block code = {NULL, 7};
  kpack_error_t result = kpack_load_code_object(cache, from, binary, index, targets, 3, &code.data, &code.size);
  CHECK(result == KPACK_SUCCESS ? is_expected(code, index) : !code.data && code.size == 7);
  kpack_free_code_object(code.data);
  return result;
}

static bool count_target(const char* target, void* count) {
  CHECK(!strcmp(target, "gfx90a"));
  return ++*(int*)count;
}

static void archives(void) {
  kpack_archive_t archive = NULL;
  FAILS(kpack_open(NULL, &archive), INVALID_ARGUMENT);
  FAILS(kpack_open("good.kpack", NULL), INVALID_ARGUMENT);
  FAILS(kpack_open("missing.kpack", &archive), FILE_NOT_FOUND);
  FAILS(kpack_open("magic.kpack", &archive), INVALID_FORMAT);
  FAILS(kpack_open("version.kpack", &archive), UNSUPPORTED_VERSION);
  FAILS(kpack_open("empty.kpack", &archive), IO_ERROR);
  FAILS(kpack_open("toc.kpack", &archive), MSGPACK_PARSE_FAILED);
  CHECK(!archive);
  kpack_close(NULL);

  OK(kpack_open("good.kpack", &archive));
  size_t count;
  const char* text;
  OK(kpack_get_architecture_count(archive, &count));
  OK(kpack_get_architecture(archive, 0, &text));
  CHECK(count == 1 && !strcmp(text, "gfx90a"));
  OK(kpack_get_binary_count(archive, &count));
  OK(kpack_get_binary(archive, 2, &text));
  CHECK(count == WRAPPERS && !strcmp(text, "lib/libx.so#10"));
  FAILS(kpack_get_architecture_count(NULL, &count), INVALID_ARGUMENT);
  FAILS(kpack_get_architecture(archive, 1, &text), INVALID_ARGUMENT);
  FAILS(kpack_get_binary_count(archive, NULL), INVALID_ARGUMENT);
  FAILS(kpack_get_binary(archive, WRAPPERS, &text), INVALID_ARGUMENT);

  block code;
  FAILS(kpack_get_kernel(archive, NULL, "gfx90a", &code.data, &code.size), INVALID_ARGUMENT);
  FAILS(kpack_get_kernel(archive, "lib/libx.so", "gfx90a", &code.data, &code.size), KERNEL_NOT_FOUND);
  FAILS(kpack_get_kernel(archive, text, "gfx90a:xnack-", &code.data, &code.size), KERNEL_NOT_FOUND);
  OK(kpack_get_kernel(archive, text, "gfx90a", &code.data, &code.size));
  kpack_close(archive);
  CHECK(is_expected(code, 10));
  kpack_free_kernel(code.data);
  kpack_free_kernel(NULL);

  OK(kpack_open("damaged.kpack", &archive));
  FAILS(kpack_get_kernel(archive, "lib/libx.so#0", "gfx90a", &code.data, &code.size), DECOMPRESSION_FAILED);
  kpack_close(archive);

  int calls = 0;
  OK(kpack_enumerate_architectures("good.kpack", count_target, &calls));
  CHECK(calls == 1);
  calls = -1;
  OK(kpack_enumerate_architectures("foreign.kpack", count_target, &calls));
  CHECK(calls == 0);
  FAILS(kpack_enumerate_architectures("good.kpack", NULL, NULL), INVALID_ARGUMENT);
  FAILS(kpack_enumerate_architectures("missing.kpack", count_target, NULL), FILE_NOT_FOUND);
}

static void discovery(const char* program) {
  char path[4096];
  size_t offset = 0;
  OK(kpack_discover_binary_path("a constant", path, sizeof path, NULL));
  OK(kpack_discover_binary_path("a constant", path, sizeof path, &offset));
  block self = {malloc(11), 11};
  FILE* stream = fopen(path, "rb");
  CHECK(strstr(path, strrchr(program, '/')) && !fseek(stream, (long)offset, SEEK_SET));
  CHECK(fread(self.data, self.size, 1, stream) && !strcmp((char*)self.data, "a constant"));
  fclose(stream);
  FAILS(kpack_discover_binary_path("a constant", path, strlen(path), NULL), INVALID_ARGUMENT);
  FAILS(kpack_discover_binary_path(NULL, path, sizeof path, NULL), INVALID_ARGUMENT);
  FAILS(kpack_discover_binary_path(self.data, path, sizeof path, NULL), PATH_DISCOVERY_FAILED);
  free(self.data);
}

static void* fetch_all(void* first) {
  for (size_t round = 0; round < 4 * WRAPPERS; round++)
    OK(load(marker.data, "packed/lib/libx.so", ((size_t)first + round) % WRAPPERS, DEVICE));
  return NULL;
}

static void loads(void) {
  FAILS(kpack_cache_create(NULL), INVALID_ARGUMENT);
  OK(kpack_cache_create(&cache));
  pthread_t threads[16];
  for (size_t n = 0; n < 16; n++) CHECK(!pthread_create(&threads[n], NULL, fetch_all, (void*)n));
  for (size_t n = 0; n < 16; n++) pthread_join(threads[n], NULL);

  FAILS(load(NULL, "packed/lib/libx.so", 0, DEVICE), INVALID_ARGUMENT);
  FAILS(load("not a marker", "packed/lib/libx.so", 0, DEVICE), INVALID_METADATA);
  FAILS(load(marker.data, "packed/lib/libx.so", WRAPPERS, DEVICE), KERNEL_NOT_FOUND);
  FAILS(load(marker.data, "packed/lib/libx.so", 0, "gfx942"), ARCHIVE_NOT_FOUND);

  // What is installed later is found.
  FAILS(load(marker.data, "later/lib/libx.so", 0, DEVICE), ARCHIVE_NOT_FOUND);
  CHECK(!symlink("packed", "later"));
  OK(load(marker.data, "later/lib/libx.so", 0, DEVICE));
  unlink("later");

  // The marker ends where its mapping does.
  size_t page = (size_t)getpagesize();
  char* pages = (char*)mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  mprotect(pages + page, page, PROT_NONE);
  OK(load(memcpy(pages + page - marker.size, marker.data, marker.size), "packed/lib/libx.so", 3, DEVICE));
  kpack_cache_destroy(cache);
  kpack_cache_destroy(NULL);
}

static kpack_error_t load_with(const char* variable, const char* value, const char* binary, const char* target) {
  setenv(variable, value, 1);
  OK(kpack_cache_create(&cache));
  unsetenv(variable);
  kpack_error_t result = load(marker.data, binary, 0, target);
  kpack_cache_destroy(cache);
  return result;
}

static void environment(void) {
  const char* binary = "packed/lib/libx.so";
  FAILS(load_with("ROCM_KPACK_DISABLE", "false", binary, DEVICE), NOT_IMPLEMENTED);
  OK(load_with("ROCM_KPACK_DISABLE", "0", binary, DEVICE));
  OK(load_with("ROCM_KPACK_PATH", "::", binary, DEVICE));
  FAILS(load_with("ROCM_KPACK_PATH", "missing.kpack", binary, DEVICE), ARCHIVE_NOT_FOUND);
  FAILS(load_with("ROCM_KPACK_PATH", "good.kpack", binary, "gfx1100"), ARCH_NOT_FOUND);
  FAILS(load_with("ROCM_KPACK_PATH", "damaged.kpack", binary, DEVICE), DECOMPRESSION_FAILED);
  // The search goes on past what is unreadable, lacks the code, or holds it damaged.
  OK(load_with("ROCM_KPACK_PATH", "toc.kpack:foreign.kpack:damaged.kpack:good.kpack", "elsewhere/x", DEVICE));
  OK(load_with("ROCM_KPACK_PATH_PREFIX", "good.kpack", "elsewhere/x", DEVICE));
  OK(load_with("ROCM_KPACK_PATH_PREFIX", "foreign.kpack", binary, DEVICE));
  OK(load_with("ROCM_KPACK_DEBUG", "1", binary, DEVICE));
}

static void out_of_memory(void) {
  kpack_archive_t archive;
  block code;
  OK(kpack_open("foreign.kpack", &archive));
  struct rlimit limit;
  getrlimit(RLIMIT_AS, &limit);
  limit.rlim_cur = (rlim_t)8 << 30;
  setrlimit(RLIMIT_AS, &limit);
  FAILS(kpack_get_kernel(archive, "huge#0", "gfx90a", &code.data, &code.size), OUT_OF_MEMORY);
  OK(kpack_get_kernel(archive, "small#0", "gfx90a", &code.data, &code.size));
  CHECK(is_expected(code, 0));
  kpack_free_kernel(code.data);
  kpack_close(archive);
}

int main(int argc, char** argv) {
  marker = slurp("marker");
  for (int n = 0; n < WRAPPERS; n++) {
    char path[32];
    snprintf(path, sizeof path, "expected/%d", n);
    expected[n] = slurp(path);
  }
  archives();
  discovery(argv[argc - 1]);
  loads();
  environment();
  out_of_memory();
  free(marker.data);
  for (int n = 0; n < WRAPPERS; n++) free(expected[n].data);
  return puts("passed") < 0;
}
