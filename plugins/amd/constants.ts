// The numbers of amd-dbgapi that we use. They are the same in the known versions; another may give them other meanings.

export const KNOWN_MINORS = { first: 77, last: 81 } as const;
export const KNOWN_VERSIONS = `0.${KNOWN_MINORS.first} to 0.${KNOWN_MINORS.last}`;

export const STATUS = {
  fatal: -2,
  notAvailable: -4,
  notSupported: -5,
  illegalInstruction: -13,
  invalidQueue: -19,
  invalidDispatch: -20,
  invalidWave: -21,
  noDisplacedBuffer: -27,
  memoryAccess: -37,
} as const;

export const ARCHITECTURE = {
  name: 1,
  largestInstruction: 3,
  instructionAlignment: 4,
  breakpointSize: 5,
  breakpoint: 6,
  pcAdjustment: 7,
} as const;
export const REGISTER = { name: 2, size: 3, dwarf: 5 } as const;
export const SPACE = { name: 1, addressSize: 2, dwarf: 5 } as const;
export const DEPENDENCE = { lane: 1, workgroup: 3 } as const;
export const PROCESS = { notifier: 1 } as const;
export const AGENT = { architecture: 3, state: 4 } as const;
export const AGENT_SUPPORTED = 1;
export const CODE_OBJECT = { uri: 2, bias: 3 } as const;
export const DISPATCH = { queue: 1, packet: 5, workgroupSizes: 10, gridSizes: 11, entry: 16 } as const;
export const WAVE = {
  stopReason: 2,
  watchpoints: 3,
  dispatch: 5,
  architecture: 9,
  pc: 10,
  exec: 11,
  workgroup: 12,
  numberInWorkgroup: 13,
  laneCount: 14,
} as const;
export const WATCHPOINT = { address: 2, size: 3 } as const;
export const WATCH_KIND = { read: 1, write: 2, any: 4 } as const;
export const EVENT = { wave: 3, runtimeState: 6 } as const;
export const EVENT_KIND = { none: 0, waveStopped: 1, commandEnded: 2, codeObjects: 3, runtime: 5 } as const;
export const RUNTIME_STATE = { loaded: 1, restricted: 3 } as const;
export const PROGRESS = { normal: 0, none: 1 } as const;
export const WAVE_CREATION = { normal: 0, stop: 1 } as const;
export const STOP = { breakpoint: 1, watchpoint: 2, step: 4 } as const;
export const INSTRUCTION_BARRIER = 11;
export const LOG_WARNINGS = 2;
export const NO_LANE = 0xffffffff;
export const GLOBAL_SPACE = 1;
