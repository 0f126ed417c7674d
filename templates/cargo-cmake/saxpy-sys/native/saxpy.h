#pragma once

// Starts y = a * x + y on n floats in device memory. Returns 0, or HIP's error code.
extern "C" int saxpy(float a, const float* x, float* y, unsigned n);
