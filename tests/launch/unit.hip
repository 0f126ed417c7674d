// One translation unit. `run_<UNIT>` launches its kernel, and returns a sum that depends on UNIT, or -1.
#include "hip.h"

#define JOIN(a, b) a##b
#define NAME(start, unit) JOIN(start, unit)
#define OWN(start) NAME(start, UNIT)

// Each rebuild has another value, which changes the code and not its size.
#ifndef BUILD
#define BUILD 0
#endif

enum { THREADS = 8 };

__device__ int OWN(offset_);
#ifdef MANAGED
__managed__ int OWN(managed_);
#endif

// With -fgpu-rdc, one unit calls the function of another.
__device__ int OWN(scale_)(int value) { return value * UNIT; }
#ifdef CALLS
__device__ int NAME(scale_, CALLS)(int);
#else
#define CALLS UNIT
#endif

__global__ void OWN(kernel_)(int* out) {
  int thread = __builtin_amdgcn_workitem_id_x();
  out[thread] = NAME(scale_, CALLS)(thread) + OWN(offset_) + BUILD;
#ifdef MANAGED
  out[thread] += OWN(managed_);
#endif
}

extern "C" int OWN(run_)() {
  int *out, offset = 100, values[THREADS], sum = 0;
  void* arguments[] = {&out};
#ifdef MANAGED
  OWN(managed_) = 1000;
#endif
  if (hipMalloc((void**)&out, sizeof values) || hipMemcpyToSymbol(&OWN(offset_), &offset, sizeof offset, 0, HOST_TO_DEVICE) ||
      hipLaunchKernel((const void*)OWN(kernel_), 1, THREADS, arguments, 0, nullptr) || hipDeviceSynchronize() ||
      hipMemcpy(values, out, sizeof values, DEVICE_TO_HOST))
    return -1;
  for (int value : values) sum += value;
  return sum;
}
