// Linked twice, so that each static variable has a namesake.
#include <hip/hip_runtime.h>

#ifdef FIRST
#define OWN 1
#define FUNCTION main
#else
#define OWN 2
#define FUNCTION second
#endif

static __device__ int same = 5, own = OWN;

// Only a variable that host code names has a placeholder.
int FUNCTION() { return (void*)&same == (void*)&own; }
