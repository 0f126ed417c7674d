/* Loads GPU code from .kpack archives.
 *
 * A pointer must be valid unless it is said to be optional. A call that fails leaves its outputs
 * untouched. Any number of threads may use one handle, except to close or destroy it. */
#ifndef ROCM_KPACK_H
#define ROCM_KPACK_H

#include "kpack_export.h"
#include "kpack_types.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Reads only the table of contents. */
KPACK_API kpack_error_t kpack_open(const char* path, kpack_archive_t* archive);
/* Takes null too. */
KPACK_API void kpack_close(kpack_archive_t archive);

/* The archive's targets, and its names with their #index in byte order. The strings last until it is closed. */
KPACK_API kpack_error_t kpack_get_architecture_count(kpack_archive_t archive, size_t* count);
KPACK_API kpack_error_t kpack_get_architecture(kpack_archive_t archive, size_t index, const char** target);
KPACK_API kpack_error_t kpack_get_binary_count(kpack_archive_t archive, size_t* count);
KPACK_API kpack_error_t kpack_get_binary(kpack_archive_t archive, size_t index, const char** name);

/* The code under exactly this name and target. It is the caller's, and outlives the archive. */
KPACK_API kpack_error_t kpack_get_kernel(kpack_archive_t archive, const char* name, const char* target,
                                         void** data, size_t* size);
/* Takes null too. */
KPACK_API void kpack_free_kernel(void* data);

/* Reads ROCM_KPACK_PATH, ROCM_KPACK_PATH_PREFIX, ROCM_KPACK_DISABLE and ROCM_KPACK_DEBUG. */
KPACK_API kpack_error_t kpack_cache_create(kpack_cache_t* cache);
/* Takes null too. */
KPACK_API void kpack_cache_destroy(kpack_cache_t cache);

/* The path of the binary that is mapped at `address`. `offset` is optional. */
KPACK_API kpack_error_t kpack_discover_binary_path(const void* address, char* path, size_t capacity, size_t* offset);

/* The code of a split wrapper, for the first of `targets` that has any. `marker` and `index` are the
 * wrapper's last two fields. Null and empty targets are passed over. */
KPACK_API kpack_error_t kpack_load_code_object(kpack_cache_t cache, const void* marker, const char* binary_path,
                                               uint32_t index, const char* const* targets, size_t target_count,
                                               void** data, size_t* size);
/* Takes null too. */
KPACK_API void kpack_free_code_object(void* data);

/* Calls back for each target of the archive at `path`, until that returns false. `user_data` is optional. */
typedef bool (*kpack_arch_callback_t)(const char* target, void* user_data);
KPACK_API kpack_error_t kpack_enumerate_architectures(const char* path, kpack_arch_callback_t callback,
                                                      void* user_data);

#ifdef __cplusplus
}
#endif

#endif
