import { closeSync, openSync } from 'node:fs';
import { native } from '../../native/host-addon';
import { say } from '../target/console';
import { badAddress, hexAddress, TargetError } from '../target/errors';
import type { Hook } from '../target/host';
import type { BreakpointRule, Thread } from '../target/target';
import { CodeCopies } from './code-copies';
import { Guardian } from './guardian';
import { isExecutableAt } from './live-mappings';
import { holds, Patches } from './patches';
import { EXCERPT_REACH, type Excerpt, isReplaced, isUnchanged, middleOf, readExcerpt, type Site } from './site';
import { BREAKPOINT_INSTRUCTION } from './x86-64/abi';

const NO_FILE = -1;
const oneByte = Buffer.alloc(1);
let readBuffer = Buffer.alloc(0);

/**
 * An address space and the breakpoints in it, which reads and writes do not see. A breakpoint whose code the program
 * has replaced is dropped, and nothing is written in its place.
 */
export class ProcessMemory {
  readonly sites = new Map<bigint, Site>();
  readonly patches: Patches;
  /** A thread may have hit one of these, or forked with it in place, just before it was removed. */
  private readonly retired = new Map<bigint, Site>();
  /** While this is off, the memory holds nothing of ours. */
  private isArmed = true;
  /** The code of a breakpoint has gone from its place, perhaps to another. */
  private mayHaveMoved = false;
  /** A fork child that is let go at once, as most are. */
  private isNewborn = false;
  private copies = new CodeCopies();
  private users = 1;
  private guardian?: Guardian;

  private constructor(
    private readonly pid: number,
    private readonly fd: number,
    private readonly outlivesServer: boolean,
  ) {
    this.patches = new Patches(fd);
  }

  /** `outlivesServer`: the program is not killed with us, so it needs a guardian. */
  static open(pid: number, outlivesServer: boolean): ProcessMemory {
    return new ProcessMemory(pid, openSync(`/proc/${pid}/mem`, 'r+'), outlivesServer);
  }

  /** After a fork or exec, which cannot be refused. The program may forbid access, or have been killed since. */
  static openIfPossible(pid: number, outlivesServer: boolean): ProcessMemory {
    try {
      return ProcessMemory.open(pid, outlivesServer);
    } catch {
      return new ProcessMemory(pid, NO_FILE, outlivesServer);
    }
  }

  /** From the tracer that this process was before its exec. */
  static inherit(pid: number, fd: number): ProcessMemory {
    return new ProcessMemory(pid, fd, true);
  }

  /** If not, every read and write fails. */
  get isAccessible(): boolean {
    return this.fd !== NO_FILE;
  }

  get isDisarmed(): boolean {
    return !this.isArmed;
  }

  /** Where a hook on the loader's function at `address` leaves the program's SIGTRAP as it is. */
  shelterLoaderHook(loaderBase: bigint, address: bigint): bigint {
    return native.shelterLoaderHook(this.fd, loaderBase, address);
  }

  /** For a vfork child. */
  share(): ProcessMemory {
    this.users++;
    return this;
  }

  /** For a fork child, which starts with a copy of every patched byte. It comes back disarmed, and without hooks. */
  copyFor(pid: number, keepsBreakpoints: boolean): ProcessMemory {
    const copy = ProcessMemory.openIfPossible(pid, this.outlivesServer);
    copy.isArmed = false;
    copy.isNewborn = true;
    copy.copies = this.copies;
    this.patches.undoIn(copy.fd);
    // Those nearby are taken for traps of ours while each is judged.
    const inherited = new Map([...this.retired, ...this.sites]);
    for (const site of inherited.values()) {
      const now = copy.excerptAt(site.address, inherited);
      const original = middleOf(site.code);
      if (!now || copy.isReplacedBy(site, now) || ![BREAKPOINT_INSTRUCTION, original].includes(middleOf(now))) {
        this.copies.noteLost(site.address);
        continue;
      }
      if (middleOf(now) === BREAKPOINT_INSTRUCTION) copy.writeByte(site.address, original);
      if (!keepsBreakpoints || !site.rule || this.sites.get(site.address) !== site) continue;
      copy.sites.set(site.address, { ...site, hooks: new Set(), lifts: 0 });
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
    const wanted = readBuffer.subarray(0, length);
    const count = native.readAt(this.fd, wanted, address);
    if (count <= 0 && length > 0) throw badAddress(address);
    const bytes = count >= length ? wanted : wanted.subarray(0, Math.max(count, 0));
    for (const site of sitesIn(this.sites, address, count)) {
      if (this.isPlanted(site) && this.confirm(site)) bytes[Number(site.address - address)] = middleOf(site.code);
    }
    this.patches.hide(address, bytes);
    return bytes;
  }

  write(address: bigint, bytes: Buffer): void {
    const reach = BigInt(EXCERPT_REACH);
    const nearby = sitesIn(this.sites, address - reach, bytes.length + 2 * EXCERPT_REACH).filter((site) =>
      this.confirm(site),
    );
    const merged = nearby.length > 0 ? Buffer.from(bytes) : bytes;
    for (const site of nearby) {
      const at = Number(site.address - address);
      const code = Buffer.from(site.code.bytes);
      const shift = site.code.at - at;
      bytes.copy(code, Math.max(shift, 0), Math.min(Math.max(-shift, 0), bytes.length));
      site.code = { ...site.code, bytes: code };
      if (at < 0 || at >= bytes.length) continue;
      this.guardian?.note(site.address, middleOf(site.code), BREAKPOINT_INSTRUCTION);
      if (this.isPlanted(site)) merged[at] = BREAKPOINT_INSTRUCTION;
    }
    const count = native.writeAt(this.fd, merged, address);
    if (count < bytes.length && bytes.length > 0) throw badAddress(address + BigInt(Math.max(count, 0)));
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

  /** No thread may be running. */
  removeAll(): void {
    this.patches.undoAll();
    for (const site of this.sites.values()) {
      site.hooks.clear();
      this.removeRule(site.address);
    }
    // A search of the whole heap would make every fork slow.
    this.cleanCopies(this.isNewborn && !this.copies.hasLostTraps ? 'in-code' : 'anywhere');
  }

  /** Puts the original byte back for a while, and returns the way to end that. */
  lift(site: Site): () => void {
    if (this.isPlanted(site)) this.takeOut(site);
    site.lifts++;
    return () => {
      const isWanted = site.lifts === 1 && this.isArmed && this.confirm(site);
      site.lifts--;
      if (isWanted) this.writeByte(site.address, BREAKPOINT_INSTRUCTION);
    };
  }

  /** Takes out all that is ours, until `arm`. No thread may be running. */
  disarm(): void {
    if (!this.isArmed) return;
    this.patches.undoAll();
    const mayHaveCopied = this.copies.hasGeneratedCode && this.sites.size > 0;
    for (const site of this.sites.values()) if (site.lifts === 0) this.takeOut(site);
    if (this.mayHaveMoved || mayHaveCopied) this.cleanCopies('in-code');
    this.isArmed = false;
  }

  /** Must come before any thread runs. */
  arm(): void {
    if (this.isArmed) return;
    const due = [...this.sites.values()].filter((site) => site.lifts === 0 && this.confirm(site));
    if (this.sites.size > 0) this.startGuardian();
    for (const { address } of due) this.writeByte(address, BREAKPOINT_INSTRUCTION);
    this.isArmed = true;
    this.isNewborn = false;
  }

  /** For when every thread is stopped, and so has reported what it did before a breakpoint was removed. */
  forgetRetired(): void {
    if (this.retired.size > 0) this.retired.clear();
  }

  /**
   * Whether a trap instruction that has just run at `address` was ours and not the program's own. One that the program
   * has moved or copied there with its code is taken out.
   */
  claimTrapAt(address: bigint): boolean {
    if (this.sites.has(address) || (this.retired.has(address) && !this.holdsTrap(address))) return true;
    return this.cleanCopy(address, true);
  }

  /** For a site whose trap has just been hit. */
  hasInstruction(site: Site, instruction: Buffer): boolean {
    return middleOf(site.code) === instruction[0] && holds(this.fd, site.address, instruction, 1);
  }

  /** For a byte that is no breakpoint. Returns the way to stop guarding it. */
  writeGuarded(address: bigint, byte: number): () => void {
    this.startGuardian()?.note(address, this.read(address, 1).readUInt8(), byte);
    this.write(address, Buffer.of(byte));
    return () => this.guardian?.forget(address);
  }

  /** For a signal that the thread is held for. Returns the way to stop guarding it. */
  guardSignal(thread: Thread, info: Buffer): (() => void) | undefined {
    return this.startGuardian()?.noteSignal(thread, info);
  }

  private isPlanted(site: Site): boolean {
    return this.isArmed && site.lifts === 0;
  }

  private holdsTrap(address: bigint): boolean {
    return native.readAt(this.fd, oneByte, address) === 1 && oneByte[0] === BREAKPOINT_INSTRUCTION;
  }

  /** The middle byte is as it is in memory. Around it, the traps of `sites` are hidden. */
  private excerptAt(address: bigint, sites: ReadonlyMap<bigint, Site>): Excerpt | undefined {
    const excerpt = readExcerpt(this.fd, address);
    for (let i = 0; excerpt && i < excerpt.bytes.length; i++) {
      if (excerpt.bytes[i] !== BREAKPOINT_INSTRUCTION || i === excerpt.at) continue;
      const other = sites.get(excerpt.start + BigInt(i));
      if (other) excerpt.bytes[i] = middleOf(other.code);
    }
    return excerpt;
  }

  /** Whether the site is as we left it. If not, it is dropped. */
  private confirm(site: Site): boolean {
    if (this.sites.get(site.address) !== site) return false;
    const isPlanted = this.isPlanted(site);
    const expected = isPlanted ? BREAKPOINT_INSTRUCTION : middleOf(site.code);
    if (isUnchanged(this.fd, site.code, expected)) return true;
    const now = this.excerptAt(site.address, this.sites);
    if (!now || middleOf(now) !== expected || this.isReplacedBy(site, now)) {
      this.mayHaveMoved ||= isPlanted;
      if (isPlanted) this.copies.noteLost(site.address);
      this.retire(site);
      return false;
    }
    // Code that has moved here may have brought a trap of ours along, in place of this one.
    const original = (isPlanted ? this.copies.originalOf(now, true) : undefined) ?? middleOf(site.code);
    this.guardian?.note(site.address, original, BREAKPOINT_INSTRUCTION);
    // Small changes must not add up to what looks like a replacement.
    now.bytes[now.at] = original;
    site.code = now;
    this.copies.remember(this.pid, now);
    return true;
  }

  private isReplacedBy({ address, code }: Site, now: Excerpt): boolean {
    return !now.bytes.equals(code.bytes) && isReplaced(code, now, () => isExecutableAt(this.pid, address));
  }

  /** Returns whether the trap at `address` is a copy of one of ours, and has been taken out. */
  private cleanCopy(address: bigint, isCode: boolean): boolean {
    const code = this.holdsTrap(address) && !this.sites.has(address) ? readExcerpt(this.fd, address) : undefined;
    const original = code && this.copies.originalOf(code, isCode);
    return original !== undefined && this.writeByte(address, original);
  }

  private cleanCopies(scope: 'in-code' | 'anywhere'): void {
    this.mayHaveMoved = false;
    for (const { address, isCode } of this.copies.suspects(this.pid, this.fd, scope)) this.cleanCopy(address, isCode);
  }

  private takeOut(site: Site): void {
    if (this.confirm(site)) this.writeByte(site.address, middleOf(site.code));
  }

  private plant(address: bigint): Site {
    const known = this.sites.get(address);
    if (known && this.confirm(known)) return known;
    const code = this.excerptAt(address, this.sites);
    if (!code) throw badAddress(address);
    const twin = this.copies.twinOf(this.pid, code);
    if (twin !== undefined) refuseTwin(address, twin);
    this.startGuardian()?.note(address, middleOf(code), BREAKPOINT_INSTRUCTION);
    // While disarmed, writing the byte over itself shows whether the trap can be written later.
    if (!this.writeByte(address, this.isArmed ? BREAKPOINT_INSTRUCTION : middleOf(code))) {
      this.guardian?.forget(address);
      throw badAddress(address);
    }
    this.copies.remember(this.pid, code);
    const site = { address, code, hooks: new Set<Hook>(), lifts: 0 };
    this.sites.set(address, site);
    return site;
  }

  private retireIfUnused(site: Site): void {
    if (site.rule || site.hooks.size > 0) return;
    if (this.isPlanted(site)) this.takeOut(site);
    if (this.sites.get(site.address) === site) this.retire(site);
  }

  private retire(site: Site): void {
    this.sites.delete(site.address);
    if (this.isArmed) this.retired.set(site.address, site);
    this.guardian?.forget(site.address);
  }

  /** A fork child's inherited breakpoints are noted when its guardian starts. */
  private startGuardian(): Guardian | undefined {
    if (this.outlivesServer && !this.guardian) {
      this.guardian = new Guardian(this.fd);
      for (const { address, code } of this.sites.values()) {
        this.guardian.note(address, middleOf(code), BREAKPOINT_INSTRUCTION);
      }
    }
    return this.guardian;
  }

  private writeByte(address: bigint, byte: number): boolean {
    oneByte[0] = byte;
    return native.writeAt(this.fd, oneByte, address) === 1;
  }
}

function refuseTwin(address: bigint, twin: bigint): never {
  const places = `The generated code at ${hexAddress(address)} is like that at ${hexAddress(twin)}`;
  const message = `${places}, so a copy of a breakpoint in it could not be undone. Use a hardware breakpoint`;
  // gdb shows no reason for a breakpoint that it cannot insert.
  say(message);
  throw new TargetError('refused', message);
}

function sitesIn(sites: ReadonlyMap<bigint, Site>, address: bigint, length: number): Site[] {
  const found: Site[] = [];
  const end = address + BigInt(length);
  if (length < sites.size) {
    for (let at = address; at < end; at++) if (sites.has(at)) found.push(sites.get(at) as Site);
  } else {
    for (const site of sites.values()) if (site.address >= address && site.address < end) found.push(site);
  }
  return found;
}
