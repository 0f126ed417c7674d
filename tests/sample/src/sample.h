// A few vector operations on the GPU. All pointers are device memory.
#pragma once
#ifdef __cplusplus
extern "C" {
#endif

int sample_version(void);
// y = a * x + y
int sample_saxpy(float a, const float* x, float* y, unsigned n);
// y = the Taylor series of exp(x), to 24 terms
int sample_exp(const float* x, float* y, unsigned n);

#ifdef __cplusplus
}
#endif
