#include "launch.h"
#include "sample.h"

static __global__ void series(const float* x, float* y, unsigned n) {
  unsigned i = thread_index();
  if (i >= n) return;
  float sum = 1;
  for (int term = 24; term > 0; --term) sum = 1 + sum * x[i] / term;
  y[i] = sum;
}

int sample_exp(const float* x, float* y, unsigned n) { return launch(series, n, x, y, n); }
