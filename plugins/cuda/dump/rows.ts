// The rows of a dump's tables, with the names and offsets of NVIDIA's cudacoredump.h. `width` is as far as we read.

// biome-ignore format: a table
export const ROWS = {
  Device: { devName: 0, smType: 16, width: 24 },
  Context: { contextId: 0, sharedWindowBase: 8, localWindowBase: 16, width: 24 },
  Module: { width: 8 },
  Grid: {
    gridId64: 0, contextId: 8, functionEntry: 24, paramsOffset: 48, gridDimX: 72, blockDimX: 84, clusterDimX: 104,
    width: 116,
  },
  ConstBank: { addr: 0, size: 8, bankId: 12, width: 16 },
  Sm: {
    exception: 8, errorPCValid: 12, errorPC: 16, clusterExceptionTargetBlockIdxValid: 24,
    clusterExceptionTargetBlockIdxX: 28, width: 40,
  },
  CTA: { gridId64: 0, blockIdxX: 8, clusterIdxX: 24, clusterDimX: 40, width: 52 },
  Warp: { errorPC: 0, validLanesMask: 12, activeLanesMask: 16, isWarpBroken: 20, errorPCValid: 24, width: 28 },
  Thread: { virtualPC: 0, ln: 16, threadIdxX: 20, exception: 32, callDepth: 36, width: 44 },
  Backtrace: { virtualReturnAddress: 8, level: 16, width: 20 },
} as const;
