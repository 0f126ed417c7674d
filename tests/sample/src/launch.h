#pragma once
#include "../../zoo/hip_min.h"

constexpr unsigned BLOCK = 256;

__device__ inline unsigned thread_index() {
  return __builtin_amdgcn_workgroup_id_x() * BLOCK + __builtin_amdgcn_workitem_id_x();
}

template <typename... Arguments>
int launch(void (*kernel)(Arguments...), unsigned n, Arguments... arguments) {
  void* pointers[] = {&arguments...};
  return hipLaunchKernel((const void*)kernel, {(n + BLOCK - 1) / BLOCK, 1, 1}, {BLOCK, 1, 1}, pointers, 0, nullptr);
}
