// What the addon takes from cudadebugger.h, in ../layouts.h: each structure's size, and its fields' offsets.

type Layout<Field extends string> = Readonly<Record<Field | 'sizeof', number>>;
type ImageEvent = Layout<'dev' | 'context' | 'module' | 'size' | 'handle'>;

// biome-ignore format: a table
export interface Layouts {
  readonly event: Layout<'kind'>;
  readonly imageLoaded: ImageEvent;
  readonly imageUnloaded: ImageEvent;
  readonly functionsLoaded: Layout<'dev' | 'context' | 'module'>;
  readonly contextCreate: Layout<'dev' | 'context'>;
  readonly contextDestroy: Layout<'dev' | 'context'>;
  readonly internalError: Layout<'errorType'>;
  readonly gridInfo: Layout<'functionEntry' | 'gridDim' | 'blockDim' | 'clusterDim'>;
  readonly deviceInfoSizes: Layout<'requiredBufferSize' | `${'device' | 'sm' | 'warp' | 'lane'}Info${'Size' | 'AttributeSizes'}`>;
  readonly deviceInfo: Layout<'deviceAttributeFlags'>;
  readonly smInfo: Layout<'warpValidMask' | 'warpBrokenMask' | 'smAttributeFlags'>;
  readonly warpInfo: Layout<'gridId' | 'blockIdx' | 'baseThreadIdx' | 'validLanes' | 'activeLanes' | 'warpAttributeFlags'>;
  readonly laneInfo: Layout<'virtualPC'>;
  readonly warpState: Layout<
    | 'gridId' | 'errorPC' | 'blockIdx' | 'validLanes' | 'activeLanes' | 'errorPCValid' | 'lane' | 'clusterIdx'
    | 'clusterDim' | 'clusterExceptionTargetBlockIdxValid' | 'clusterExceptionTargetBlockIdx'
  >;
  readonly laneState: Layout<'virtualPC' | 'threadIdx' | 'exception'>;
  readonly warpResources: Layout<'numRegisters'>;
}
