#include <hip/hip_runtime.h>

constexpr unsigned block = 256;

static __global__ void saxpy_kernel(float a, const float* x, float* y, unsigned n) {
  unsigned i = hipBlockIdx_x * block + hipThreadIdx_x;
  if (i < n) y[i] += a * x[i];
}

extern "C" int saxpy(float a, const float* x, float* y, unsigned n) {
  if (n == 0) return hipSuccess;
  saxpy_kernel<<<(n + block - 1) / block, block>>>(a, x, y, n);
  return hipGetLastError();
}
