#include <hip/hip_runtime.h>

#include "saxpy.h"

// A test's own kernels stay in the package of the tests.
__global__ void fill(float value, float* y) { y[hipThreadIdx_x] = value; }

// An empty vector needs no GPU.
int main() { return saxpy(2, nullptr, nullptr, 0); }
