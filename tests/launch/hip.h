// The part of HIP that these programs use, so that they need clang and the runtime library, but no SDK.
#include "../zoo/hip_min.h"

#define __managed__ __attribute__((managed))

extern "C" {
int hipMalloc(void**, __SIZE_TYPE__);
int hipMemcpy(void*, const void*, __SIZE_TYPE__, int kind);
int hipMemcpyToSymbol(const void*, const void*, __SIZE_TYPE__, __SIZE_TYPE__ offset, int kind);
int hipDeviceSynchronize();
}

enum { HOST_TO_DEVICE = 1, DEVICE_TO_HOST = 2 };
