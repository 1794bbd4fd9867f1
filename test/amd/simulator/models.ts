// The two simulated GPUs, and how each saves its waves. They differ in wave size and in how they address the stack.

export const VGPRS = 64;
export const LDS_SIZE = 1024;

export interface Model {
  name: string;
  version: number;
  lanes: number;
  agprs: number;
  sgprs: number;
  /** Indices among the saved hardware registers. */
  modeAt: number;
  /** Unused bytes above each saved wave. */
  gap: number;
  /** The newer design: flat scratch set by the hardware, thread ids in one register, and a status bit for steps. */
  isArchitected: boolean;
  /** The words of the control stack that describe all waves, and the one for each. */
  stateWords: number[];
  waveWord(slot: number, isFirst: boolean, isLast: boolean): number;
}

export const MODELS: Record<string, Model> = {
  gfx942: {
    name: 'gfx942',
    version: 90402,
    lanes: 64,
    agprs: 64,
    sgprs: 112,
    modeAt: 9,
    gap: 64,
    isArchitected: true,
    stateWords: [(1 << 31) | ((VGPRS + 64) / 8 - 1) | (7 << 6) | ((LDS_SIZE / 512) << 9) | ((VGPRS / 4 - 1) << 24)],
    waveWord: (slot, isFirst, isLast) => slot | (1 << 15) | (Number(isLast) << 16) | (Number(isFirst) << 17),
  },
  gfx1030: {
    name: 'gfx1030',
    version: 100300,
    lanes: 32,
    agprs: 0,
    sgprs: 128,
    modeAt: 8,
    gap: 0,
    isArchitected: false,
    stateWords: [(1 << 31) | (VGPRS / 8 - 1) | ((LDS_SIZE / 512) << 10) | (1 << 24), 0],
    waveWord: (slot, isFirst, isLast) => slot | (1 << 11) | (Number(isFirst) << 12) | (Number(isLast) << 29),
  },
};
