import { execFileSync, type SpawnOptions } from 'node:child_process';
import { join } from 'node:path';
import type { Stack } from '../../server/report/samples';
import { SnapshotReader } from '../../server/snapshot/format';
import { Child, run } from '../support/child';
import { CACHE, SERVER } from '../support/paths';
import { placeOf } from '../support/programs';

export const PY_SPY_PATH = `${join(CACHE, 'py-spy/bin')}:${process.env.PATH}`;

/** Without lines of progress, which a busy machine may add. */
export async function where(args: readonly (string | number)[], options: SpawnOptions = {}) {
  const { status, output } = await run([SERVER, 'where', ...args.map(String)], options);
  return { status, output: output.replace(/^accel-server: \d+ of .*\n/gm, '') };
}

/** A job does not tell when all of it has come to its hang, so this asks until the report has each pattern. */
export async function reportWith(patterns: readonly RegExp[], ask: () => Promise<{ output: string }>, tries = 20) {
  for (;;) {
    const { output } = await ask();
    const missing = patterns.find((pattern) => !pattern.test(output));
    if (!missing) return output;
    if (--tries === 0) throw new Error(`no ${missing} in:\n${output}`);
  }
}

export async function stacksOf(pid: number, options: SpawnOptions = {}): Promise<Map<number, Stack>> {
  const [node] = new SnapshotReader().read((await where(['--json', pid], options)).output);
  const { threads } = node.processes.find((process) => process.pid === pid);
  return new Map(threads.flatMap(({ ids, stack }) => ids.map((id) => [id, stack] as const)));
}

export async function started(command: readonly string[], options: SpawnOptions = {}, sign = /ready/) {
  const job = new Child(command, options);
  await job.waitFor(sign);
  return job;
}

export const ODD_LANE = new RegExp(
  `\\n\\nrank 3 \\(pid \\d+ on .*\\): block \\(0,0,0\\) thread \\(70,0,0\\) running in step ${placeOf('odd-rank-kernel.c', 'spins')}\\n`,
);

/** Frames of tail calls are left out: gdb makes them up from call sites, and they are not on the stack. */
const GDB_STACKS = `
import json
def frames(thread):
    thread.switch()
    frame = gdb.newest_frame()
    while frame and frame.pc():
        line = frame.find_sal()
        if frame.type() != gdb.TAILCALL_FRAME:
            yield {"name": frame.name(), "place": line.symtab and "%s:%d" % (line.symtab.filename.split("/")[-1], line.line),
                   "isSignal": frame.type() == gdb.SIGTRAMP_FRAME}
        frame = frame.older()
print("STACKS", json.dumps([[thread.ptid[1], list(frames(thread))] for thread in gdb.selected_inferior().threads()]))`;

/** One function has several names in glibc, and gdb gives C++ names their parameters. */
function plainName(name: string | null): string {
  let text = (name ?? '??').replace(/^0x\w+$/, '??').replace(/operator\W+.*/, 'operator');
  for (let before = ''; before !== text; text = text.replace(/\([^()]*\)|<[^<>]*>|\{[^{}]*\}|\[[^\]]*\]/g, ''))
    before = text;
  const last = text
    .replace(/ (const|\[.*)$|@.*|\.\w+(\.\d+)?$/g, '')
    .trim()
    .split(/::| /)
    .at(-1);
  return last.replace(/^_*(GI_+)?(libc_|new_)?|^P(?=MPI_)|64$/g, '');
}

/** Returns how many frames were compared. `isComparable` leaves out threads that run. */
export async function expectStacksAsInGdb(pid: number, isComparable = (_tid: number) => true): Promise<number> {
  const ours = await stacksOf(pid);
  const options = ['-nx', '-batch', '-iex', 'set auto-load off', '-ex', 'set backtrace past-main', '-p', String(pid)];
  const output = execFileSync('gdb', [...options, '-ex', `python exec(${JSON.stringify(GDB_STACKS)})`], {
    encoding: 'utf8',
    env: { ...process.env, DEBUGINFOD_URLS: '' },
    stdio: 'pipe',
  });
  const theirs = JSON.parse(/^STACKS (.*)/m.exec(output)[1]).filter(([tid]) => isComparable(tid));
  for (const [tid, frames] of theirs) {
    expect(
      ours
        .get(tid)
        .map((frame) =>
          frame.function.startsWith('<signal') ? 'signal' : `${plainName(frame.function)} ${frame.place ?? ''}`,
        ),
    ).toEqual(frames.map(({ name, place, isSignal }) => (isSignal ? 'signal' : `${plainName(name)} ${place ?? ''}`)));
  }
  return theirs.reduce((sum, [, frames]) => sum + frames.length, 0);
}
