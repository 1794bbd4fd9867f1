// A server that leads its terminal's session, as under `ssh -t`, takes the terminal along when it exits. Programs that
// it has launched and detached from still write there.
import { constants, readlinkSync } from 'node:fs';
import { errnoOf, TargetError } from '../target/errors';
import { attachTo } from './attach';
import { serverPid } from './launcher-process';
import { statField, statusField } from './proc-fields';
import type { ProcessTable } from './process-table';
import type { RunControl } from './run-control';
import { SYSCALL } from './x86-64/abi';
import { injectSyscall } from './x86-64/inject-syscall';

const POLL_MS = 50;
/** Past the 128 bytes below `rsp` that a function may use. */
const STACK_GAP = 256n;

function leadsTerminal(): boolean {
  const [session, terminal] = [3, 4].map((index) => statField('/proc/self/stat', index));
  return Number(session) === serverPid() && terminal !== '0';
}

export class TerminalSession {
  private readonly launched = new Set<number>();

  constructor(
    private readonly table: ProcessTable,
    private readonly control: RunControl,
  ) {}

  noteLaunch(pid: number): void {
    for (const old of this.launched) if (!this.isOurChild(old)) this.launched.delete(old);
    this.launched.add(pid);
  }

  /** Calls back once no detached program needs the terminal any more. */
  whenFree(callback: () => void): void {
    if (this.dependants().length === 0) callback();
    else setTimeout(() => this.whenFree(callback), POLL_MS);
  }

  /** For an exit that cannot wait. Their writes would fail from now on, so they get /dev/null instead. */
  end(): void {
    for (const pid of this.dependants()) {
      try {
        this.redirect(pid);
      } catch (error) {
        // It has ended meanwhile, or another debugger has it.
        if (!(error instanceof TargetError || errnoOf(error))) throw error;
      }
    }
  }

  private isOurChild(pid: number): boolean {
    return Number(statusField(pid, 'PPid')) === process.pid && !statusField(pid, 'State')?.startsWith('Z');
  }

  private dependants(): number[] {
    const detached = [...this.launched].filter((pid) => !this.table.byPid.has(pid) && this.isOurChild(pid));
    return detached.length > 0 && leadsTerminal() ? detached : [];
  }

  private redirect(pid: number): void {
    const terminal = readlinkSync('/proc/self/fd/2');
    const descriptors = [0, 1, 2].filter(
      (fd) => terminal.startsWith('/dev/pts/') && readlinkSync(`/proc/${pid}/fd/${fd}`) === terminal,
    );
    if (descriptors.length === 0) return;
    const { collector } = this.control;
    const program = attachTo(pid, this.table, this.control);
    try {
      const thread = [...program.threads].find(({ state }) => state === 'paused');
      if (!thread) return;
      const path = thread.registers.get('rsp') - STACK_GAP;
      program.memory.write(path, Buffer.from('/dev/null\0'));
      const nothing = injectSyscall(thread, collector, SYSCALL.open, [path, BigInt(constants.O_RDWR)]);
      for (const fd of descriptors) injectSyscall(thread, collector, SYSCALL.dup2, [nothing, BigInt(fd)]);
      injectSyscall(thread, collector, SYSCALL.close, [nothing]);
    } finally {
      this.control.departures.detach(program, false);
    }
  }
}
