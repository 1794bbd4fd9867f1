import type { SpaceAddress, Wave } from '../../../plugins/api';
import { unlessGone } from '../../target/errors';
import type { Spaces } from './spaces';

const LINES_KEPT = 8;
const LINE = 256;
const LINE_MASK = BigInt(LINE - 1);

interface Line {
  readonly start: bigint;
  readonly space: string | undefined;
  readonly wave: Wave;
  /** Empty if the line starts where there is no memory. */
  readonly bytes: Buffer;
}

/**
 * Lane after lane reads the same parameters, and the next element of an array. This keeps a few lines of the memory
 * that lanes share. The host may write it at any time, so it lasts only while a few waves are looked at.
 */
export class SharedLines {
  private readonly lines: Line[] = [];

  constructor(private readonly spaces: Spaces) {}

  /** `at` is undefined for the host's memory. Returns undefined for what must be read by itself. */
  read(at: SpaceAddress | undefined, pointer: bigint, size: number, wave: Wave, lane: number): Buffer | undefined {
    const scope = at ? this.spaces.named(at.space).scope : 'device';
    if (scope === 'lane') return undefined;
    const address = at?.address ?? pointer;
    const [start, offset] = [address & ~LINE_MASK, Number(address & LINE_MASK)];
    const isSameCopy = (other: Wave): boolean =>
      other === wave || scope === 'device' || (scope === 'launch' && other.launch.id === wave.launch.id);
    let line = this.lines.find((each) => each.start === start && each.space === at?.space && isSameCopy(each.wave));
    if (!line) {
      const whole = unlessGone(() =>
        this.spaces.read(at && { ...at, address: start }, start, LINE, { wave: wave.id, lane }),
      );
      // A plugin's buffer may be valid only until its next call.
      line = { start, space: at?.space, wave, bytes: Buffer.from(whole ?? []) };
      if (this.lines.unshift(line) > LINES_KEPT) this.lines.pop();
    }
    return offset + size <= line.bytes.length ? line.bytes.subarray(offset, offset + size) : undefined;
  }
}
