#include "launch.h"
#include "sample.h"

static __global__ void saxpy(float a, const float* x, float* y, unsigned n) {
  if (unsigned i = thread_index(); i < n) y[i] += a * x[i];
}

int sample_saxpy(float a, const float* x, float* y, unsigned n) { return launch(saxpy, n, a, x, y, n); }
int sample_version(void) { return 1; }
