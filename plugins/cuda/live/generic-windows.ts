// A generic pointer reaches local and shared memory through two windows. The API does not say where they are, so each is
// recognised from a pointer into it: a lane reads the same bytes through the pointer as at its offset in that space.
import type { SpaceAddress } from '../../api';
import { WINDOW_SIZE } from '../machine';
import { type DebugApi, RESULT } from './debug-api';
import type { WarpInfo } from './device-info';

const SAMPLE_SIZE = 4;

export class GenericWindows {
  private readonly known = new Map<bigint, { readonly space: string; readonly gpu: number }>();

  constructor(private readonly api: DebugApi) {}

  resolve(pointer: bigint): SpaceAddress | undefined {
    const address = pointer % WINDOW_SIZE;
    const window = this.known.get(pointer - address);
    return window && { space: window.space, address };
  }

  /** Undefined until a pointer into that space has been met. */
  pointerTo({ space, address }: SpaceAddress, gpu: number): bigint | undefined {
    const [base] = [...this.known].find(([, window]) => window.space === space && window.gpu === gpu) ?? [];
    return base && base + address;
  }

  /** For a pointer that is not to global memory. Nothing is learnt unless exactly one space fits. */
  examine(pointer: bigint, { gpu, sm, slot, clusterSize }: WarpInfo, lane: number): void {
    const sample = (kind: 'Generic' | 'Local' | 'Shared', address: bigint): string | undefined => {
      const bytes = Buffer.alloc(SAMPLE_SIZE);
      const owner = kind === 'Shared' ? [gpu, sm, slot] : [gpu, sm, slot, lane];
      const result = this.api.attempt(`read${kind}Memory`, ...owner, address, bytes, SAMPLE_SIZE);
      return result === RESULT.success ? bytes.toString('hex') : undefined;
    };
    const [bytes, offset] = [sample('Generic', pointer), pointer % WINDOW_SIZE];
    if (bytes === undefined) return;
    const [isLocal, isShared] = [sample('Local', offset) === bytes, sample('Shared', offset) === bytes];
    // In a cluster the pointer may be into another block's shared memory, which only looks the same.
    if (isLocal === isShared || (isShared && clusterSize)) return;
    this.known.set(pointer - offset, { space: isLocal ? 'local' : 'shared', gpu });
  }

  /** The next context may have them elsewhere. */
  forget(): void {
    this.known.clear();
  }
}
