#include <hip/hip_runtime.h>

extern "C" int vector_version();

__global__ void relax(const float* b, float* x) { x[hipThreadIdx_x] += b[hipThreadIdx_x]; }

int main() { return vector_version() == 1 ? 0 : 1; }
