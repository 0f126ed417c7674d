#include "launch.h"
#include "sample.h"

extern "C" int printf(const char*, ...);

extern "C" __global__ void fill(float value, float* y, unsigned n) {
  if (unsigned i = thread_index(); i < n) y[i] = value;
}

int main() { printf("sample %d\n", sample_version()); }
