// The kernel behind hipMemset, by the name that it has in the real runtime.
#include <mockaccel_device.h>

__kernel void __amd_rocclr_fillBufferAligned(int** words) { (*words)[threadIdx.x] = 0; }
