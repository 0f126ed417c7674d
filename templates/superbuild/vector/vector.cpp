#include <hip/hip_runtime.h>

__global__ void scale(float factor, float* x) { x[hipThreadIdx_x] *= factor; }

extern "C" int vector_version() { return 1; }
