// Just enough of HIP for the templates.
#pragma once
#include "hip_min.h"
typedef int hipError_t;
constexpr hipError_t hipSuccess = 0;
extern "C" hipError_t __hipPushCallConfiguration(dim3, dim3, __SIZE_TYPE__ = 0, void* = nullptr);
inline hipError_t hipGetLastError() { return hipSuccess; }
#define hipThreadIdx_x __builtin_amdgcn_workitem_id_x()
#define hipBlockIdx_x __builtin_amdgcn_workgroup_id_x()
