/* How the library's functions are exported and imported. */
#ifndef ROCM_KPACK_EXPORT_H
#define ROCM_KPACK_EXPORT_H

#if !defined(_WIN32) && defined(__GNUC__)
#define KPACK_API __attribute__((visibility("default")))
#elif !defined(_WIN32) || defined(ROCM_KPACK_STATIC)
#define KPACK_API
#elif defined(ROCM_KPACK_EXPORTS)
#define KPACK_API __declspec(dllexport)
#else
#define KPACK_API __declspec(dllimport)
#endif

#endif
