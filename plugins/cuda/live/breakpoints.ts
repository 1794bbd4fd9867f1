// The breakpoints that the server wants, and those that the driver has. The driver's own answers about them cannot be
// relied on. Changes reach it only just before warps move, so that a running GPU is suspended for them once.
import type { DebugApi } from './debug-api';
import type { ImageTable } from './image-table';

const ADJUST_CURRENT = 1;

/** One breakpoint of the driver's. Several of ours share one if the driver moves them to the same address. */
interface Site {
  /** How many GPUs had its code. */
  readonly offeredTo: number;
  /** Those that have taken it. */
  readonly gpus: readonly number[];
  readonly users: Set<bigint>;
}

export class Breakpoints {
  readonly wanted = new Set<bigint>();
  /** The address of each one's site. */
  private readonly planted = new Map<bigint, bigint>();
  private readonly sites = new Map<bigint, Site>();
  /** Those whose code another GPU has loaded since. */
  private readonly incomplete = new Set<bigint>();

  constructor(
    private readonly api: DebugApi,
    private readonly images: ImageTable,
    private readonly warn: (message: string) => void,
  ) {}

  arePlanted(addresses: ReadonlySet<bigint>): boolean {
    const isComplete = (address: bigint): boolean => this.planted.has(address) && !this.incomplete.has(address);
    return addresses.size === this.planted.size && [...addresses].every(isComplete);
  }

  codeLoaded(): void {
    for (const [address, site] of this.planted)
      if (this.images.gpusWith(address).length !== this.sites.get(site)?.offeredTo) this.incomplete.add(address);
  }

  /** The address that was asked for, of the breakpoint that a warp at `pc` has hit. */
  hitAt(pc: bigint): bigint | undefined {
    const [first] = this.sites.get(pc)?.users ?? [];
    return first;
  }

  /** Leaves these and no others. The GPUs must be suspended. */
  plant(addresses: ReadonlySet<bigint>): void {
    for (const address of this.planted.keys())
      if (!addresses.has(address) || this.incomplete.has(address)) this.unset(address);
    for (const address of addresses) if (!this.planted.has(address)) this.set(address);
  }

  hasOrphans(): boolean {
    return [...this.planted.keys()].some((address) => this.isOrphan(address));
  }

  /** Forgets those whose code has been unloaded, before its addresses are reused. */
  dropOrphans(): void {
    for (const address of this.wanted) if (this.isOrphan(address)) this.wanted.delete(address);
    for (const address of this.planted.keys()) if (this.isOrphan(address)) this.unset(address);
  }

  private isOrphan(address: bigint): boolean {
    return this.images.gpusWith(address).length === 0;
  }

  private set(address: bigint): void {
    const { api } = this;
    const candidates = this.images.gpusWith(address);
    const answer = Buffer.alloc(8);
    const isAdjusted = candidates
      .slice(0, 1)
      .some((gpu) => !api.refusalOf('getAdjustedCodeAddress', gpu, address, answer, ADJUST_CURRENT));
    const adjusted = isAdjusted ? answer.readBigUInt64LE() : address;
    const accepts = (gpu: number): boolean => {
      const refusal = api.refusalOf('setBreakpoint', gpu, adjusted);
      if (refusal) this.warn(`the breakpoint at 0x${address.toString(16)} will not be hit: ${refusal}`);
      return !refusal;
    };
    const site = this.sites.get(adjusted) ?? {
      offeredTo: candidates.length,
      gpus: candidates.filter(accepts),
      users: new Set(),
    };
    site.users.add(address);
    this.sites.set(adjusted, site);
    this.planted.set(address, adjusted);
  }

  private unset(address: bigint): void {
    const adjusted = this.planted.get(address) as bigint;
    const { gpus, users } = this.sites.get(adjusted) as Site;
    this.planted.delete(address);
    this.incomplete.delete(address);
    users.delete(address);
    if (users.size > 0) return;
    this.sites.delete(adjusted);
    for (const gpu of gpus) this.api.attempt('unsetBreakpoint', gpu, adjusted);
  }
}
