// The mock's device header for an AMD GPU, so that the same kernels serve both.
#pragma once

#define __kernel __attribute__((amdgpu_kernel, visibility("protected")))
#define __shared__ static __attribute__((address_space(3), loader_uninitialized))
#define __constant__ __attribute__((address_space(4)))
#define __syncthreads() __builtin_amdgcn_s_barrier()
#define assert(condition) ((condition) ? (void)0 : __builtin_trap())

typedef unsigned ma_index __attribute__((ext_vector_type(3)));
#define MA_INDEX(query) ((ma_index){query##_x(), query##_y(), query##_z()})
#define MA_GROUP_SIZE(axis) ((const __constant__ unsigned short*)__builtin_amdgcn_dispatch_ptr())[2 + axis]
#define threadIdx MA_INDEX(__builtin_amdgcn_workitem_id)
#define blockIdx MA_INDEX(__builtin_amdgcn_workgroup_id)
#define blockDim ((ma_index){MA_GROUP_SIZE(0), MA_GROUP_SIZE(1), MA_GROUP_SIZE(2)})
