import { closeSync, openSync } from 'node:fs';
import { native } from '../../native/host-addon';
import { badAddress } from '../target/errors';
import type { Hook } from '../target/host';
import type { BreakpointRule } from '../target/target';
import { Guardian } from './guardian';
import { BREAKPOINT_INSTRUCTION } from './x86-64/abi';

/** One patched instruction, shared by the client's breakpoint and any hooks. */
export interface Site {
  readonly address: bigint;
  original: number;
  rule?: BreakpointRule;
  readonly hooks: Set<Hook>;
  /** While above 0, the original byte is in place. */
  lifts: number;
}

const NO_FILE = -1;
const TRAP = Buffer.from([BREAKPOINT_INSTRUCTION]);
const oneByte = Buffer.alloc(1);
let readBuffer = Buffer.alloc(0);

/** An address space and the breakpoints in it, which reads and writes do not see. */
export class ProcessMemory {
  readonly sites = new Map<bigint, Site>();
  /** A thread may have hit one of these just before it was removed. */
  private readonly retired = new Set<bigint>();
  private users = 1;
  private guardian?: Guardian;

  private constructor(
    private readonly fd: number,
    private readonly outlivesServer: boolean,
  ) {}

  /** `outlivesServer`: the program is not killed with us, so it needs a guardian. */
  static open(pid: number, outlivesServer: boolean): ProcessMemory {
    return new ProcessMemory(openSync(`/proc/${pid}/mem`, 'r+'), outlivesServer);
  }

  /** After a fork or exec, which cannot be refused. The program may forbid access, or have been killed since. */
  static openIfPossible(pid: number, outlivesServer: boolean): ProcessMemory {
    try {
      return ProcessMemory.open(pid, outlivesServer);
    } catch {
      return new ProcessMemory(NO_FILE, outlivesServer);
    }
  }

  /** If not, every read and write fails. */
  get isAccessible(): boolean {
    return this.fd !== NO_FILE;
  }

  /** For a vfork child. */
  share(): ProcessMemory {
    this.users++;
    return this;
  }

  /** For a fork child, which has a copy of every patched byte. It never keeps the hooks. */
  copyFor(pid: number, keepsBreakpoints: boolean): ProcessMemory {
    const copy = ProcessMemory.openIfPossible(pid, this.outlivesServer);
    for (const { address, original, ...site } of this.sites.values()) {
      const rule = keepsBreakpoints ? site.rule : undefined;
      if (rule) copy.sites.set(address, { address, original, rule, hooks: new Set(), lifts: 0 });
      native.writeAt(copy.fd, rule ? TRAP : Buffer.from([original]), address);
    }
    return copy;
  }

  close(): void {
    if (--this.users > 0) return;
    this.sites.clear();
    this.guardian?.dismiss();
    this.guardian = undefined;
    if (this.isAccessible) closeSync(this.fd);
  }

  /** Valid until the next read. */
  read(address: bigint, length: number): Buffer {
    if (readBuffer.length < length) readBuffer = Buffer.allocUnsafeSlow(Math.max(length, 4096));
    const bytes = readBuffer.subarray(0, length);
    const count = native.readAt(this.fd, bytes, address);
    if (count <= 0 && length > 0) throw badAddress(address);
    for (const site of this.sitesIn(address, count)) bytes[Number(site.address - address)] = site.original;
    return count >= length ? bytes : bytes.subarray(0, Math.max(count, 0));
  }

  write(address: bigint, bytes: Buffer): void {
    const merged = Buffer.from(bytes);
    for (const site of this.sitesIn(address, bytes.length)) {
      const at = Number(site.address - address);
      site.original = bytes[at] as number;
      this.guard(address, site.original, BREAKPOINT_INSTRUCTION);
      if (site.lifts === 0) merged[at] = BREAKPOINT_INSTRUCTION;
    }
    this.writeRaw(address, merged);
  }

  /** Overwrites memory, breakpoints included, and returns the way back. */
  patch(address: bigint, bytes: Buffer): () => void {
    const saved = Buffer.from(this.read(address, bytes.length));
    this.writeRaw(address, bytes);
    return () => this.write(address, saved);
  }

  setRule(address: bigint, rule: BreakpointRule): void {
    this.plant(address).rule = rule;
  }

  removeRule(address: bigint): void {
    const site = this.sites.get(address);
    if (!site) return;
    site.rule = undefined;
    this.retireIfUnused(site);
  }

  addHook(address: bigint, hook: Hook): () => void {
    const site = this.plant(address);
    site.hooks.add(hook);
    return () => {
      site.hooks.delete(hook);
      this.retireIfUnused(site);
    };
  }

  removeAll(): void {
    for (const site of this.sites.values()) {
      site.hooks.clear();
      this.removeRule(site.address);
    }
  }

  /** Puts the original byte back for a while, and returns the way to end that. */
  lift(site: Site): () => void {
    if (site.lifts++ === 0) native.writeAt(this.fd, Buffer.from([site.original]), site.address);
    return () => {
      if (--site.lifts === 0 && this.sites.get(site.address) === site) native.writeAt(this.fd, TRAP, site.address);
    };
  }

  /** Whether a trap instruction that has just run at `address` was ours and not the program's own. */
  ownsTrapAt(address: bigint): boolean {
    return this.sites.has(address) || (this.retired.has(address) && !this.holdsTrap(address));
  }

  /** For a byte that is no breakpoint. Returns the way to stop guarding it. */
  writeGuarded(address: bigint, byte: number): () => void {
    this.guard(address, this.read(address, 1).readUInt8(), byte);
    this.write(address, Buffer.of(byte));
    return () => this.guardian?.forget(address);
  }

  private holdsTrap(address: bigint): boolean {
    return native.readAt(this.fd, oneByte, address) === 1 && oneByte[0] === BREAKPOINT_INSTRUCTION;
  }

  private plant(address: bigint): Site {
    const known = this.sites.get(address);
    // A site outlives its library when that is unloaded, and other code may be mapped there since.
    if (known && (known.lifts > 0 || this.holdsTrap(address))) return known;
    this.sites.delete(address);
    const site = { address, original: this.read(address, 1).readUInt8(), hooks: new Set<Hook>(), lifts: 0 };
    this.guard(address, site.original, BREAKPOINT_INSTRUCTION);
    this.writeRaw(address, TRAP);
    this.sites.set(address, site);
    return site;
  }

  private retireIfUnused(site: Site): void {
    if (site.rule || site.hooks.size > 0 || this.sites.get(site.address) !== site) return;
    this.sites.delete(site.address);
    this.retired.add(site.address);
    if (this.holdsTrap(site.address)) native.writeAt(this.fd, Buffer.from([site.original]), site.address);
    this.guardian?.forget(site.address);
  }

  /** Must come before `ours` is written. A fork child's inherited breakpoints are noted when its guardian starts. */
  private guard(address: bigint, original: number, ours: number): void {
    if (!this.outlivesServer) return;
    if (!this.guardian) {
      this.guardian = new Guardian(this.fd);
      for (const site of this.sites.values()) this.guardian.note(site.address, site.original, BREAKPOINT_INSTRUCTION);
    }
    this.guardian.note(address, original, ours);
  }

  private sitesIn(address: bigint, length: number): Site[] {
    const found: Site[] = [];
    const end = address + BigInt(length);
    if (length < this.sites.size) {
      for (let at = address; at < end; at++) if (this.sites.has(at)) found.push(this.sites.get(at) as Site);
    } else {
      for (const site of this.sites.values()) if (site.address >= address && site.address < end) found.push(site);
    }
    return found;
  }

  private writeRaw(address: bigint, bytes: Buffer): void {
    const count = native.writeAt(this.fd, bytes, address);
    if (count < bytes.length && bytes.length > 0) throw badAddress(address + BigInt(Math.max(count, 0)));
  }
}
