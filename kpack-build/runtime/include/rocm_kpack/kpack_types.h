/* The types of librocm_kpack. */
#ifndef ROCM_KPACK_TYPES_H
#define ROCM_KPACK_TYPES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define KPACK_MAGIC "KPAK"
#define KPACK_MAGIC_SIZE 4
#define KPACK_CURRENT_VERSION 1

typedef struct kpack_archive* kpack_archive_t;
typedef struct kpack_cache* kpack_cache_t;

typedef enum kpack_error {
  KPACK_SUCCESS = 0,
  KPACK_ERROR_INVALID_ARGUMENT = 1, /* a null pointer, an index out of range, a zero count or capacity */
  KPACK_ERROR_FILE_NOT_FOUND = 2,
  KPACK_ERROR_INVALID_FORMAT = 3,
  KPACK_ERROR_UNSUPPORTED_VERSION = 4,
  KPACK_ERROR_KERNEL_NOT_FOUND = 5,
  KPACK_ERROR_DECOMPRESSION_FAILED = 6,
  KPACK_ERROR_OUT_OF_MEMORY = 7,
  KPACK_ERROR_NOT_IMPLEMENTED = 8, /* also: ROCM_KPACK_DISABLE is on */
  KPACK_ERROR_IO_ERROR = 9,
  KPACK_ERROR_MSGPACK_PARSE_FAILED = 10,
  KPACK_ERROR_PATH_DISCOVERY_FAILED = 11,
  KPACK_ERROR_INVALID_METADATA = 12,  /* the marker is damaged */
  KPACK_ERROR_ARCHIVE_NOT_FOUND = 13, /* no archive can be opened */
  KPACK_ERROR_ARCH_NOT_FOUND = 14     /* the bundle has no code for these targets */
} kpack_error_t;

typedef enum kpack_compression_scheme {
  KPACK_COMPRESSION_NOOP = 0,
  KPACK_COMPRESSION_ZSTD_PER_KERNEL = 1
} kpack_compression_scheme_t;

#endif
