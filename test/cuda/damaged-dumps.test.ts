import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { plugin } from '../../plugins/cuda/plugin';
import { createDumpTarget } from '../../server/accelerator/dump/read/dump-target';
import { NO_CLIENT } from '../../server/target/client';
import { TargetError } from '../../server/target/errors';
import { scratchDirectory } from '../support/child';
import { Cubin } from './cubin';
import { writeDump } from './dump-writer';

/** Asks what a client would. Returns what was said; only a refusal in words may be thrown on the way. */
function examine(path: string): string {
  const said: string[] = [];
  const say = (line: string) => void said.push(line);
  const attempt = (request: () => unknown) => {
    try {
      request();
    } catch (error) {
      if (!(error instanceof TargetError)) throw error;
      say(error.message);
    }
  };
  attempt(() => {
    const plugins = { loaded: [plugin], problems: new Map() };
    const target = createDumpTarget({
      paths: [path],
      program: process.execPath,
      plugins,
      files: undefined,
      say,
      warn: say,
    });
    target.connect(NO_CLIENT);
    const [thread] = target.threads.list();
    const from = { pid: thread.pid, thread };
    for (const line of [
      'where',
      'kernels',
      'registers',
      'read local 0xfffd40 8',
      'read shared 0 8',
      'read param 0x210 8',
    ]) {
      const [name, ...words] = line.split(' ');
      attempt(() => say(target.commands.find((command) => command.name === name).run(words, from)));
    }
  });
  return said.join('\n');
}

test.each([
  ['sm90-debug', true],
  ['sm75-lineinfo', false],
])('a corrupt or truncated dump of %s is read or refused in words', (name, tableFirst) => {
  const cubin = new Cubin(name);
  const warp = { pc: cubin.find('leaf', 'load')[0], calls: cubin.leafCalls, exception: 14, lanes: [0, 1] };
  const path = writeDump(join(scratchDirectory(), 'dump'), [{ cubin, blocks: [[warp]] }], { tableFirst, heapSize: 16 });
  const whole = readFileSync(path);
  expect(examine(path)).toMatch(/2 lanes[\s\S]*inlined kernels.cu/);
  // Most of the file is the cubin, so the tables at both ends are aimed at apart.
  const last = whole.length - 1;
  const offset = fc.oneof(fc.nat(last), fc.nat(2000), fc.integer({ min: last - 5000, max: last }));
  const changes = fc.array(fc.tuple(offset, fc.oneof(fc.nat(255), fc.constantFrom(0, 1, 0xff))), {
    maxLength: 40,
    size: 'max',
  });
  fc.assert(
    fc.property(changes, fc.oneof(fc.constant(whole.length), fc.constant(whole.length), offset), (edits, size) => {
      const bytes = Buffer.from(whole);
      for (const [at, value] of edits) bytes[at] = value;
      writeFileSync(path, bytes.subarray(0, size));
      const said = examine(path);
      expect(said).not.toMatch(/TypeError|RangeError|out of range\. It must|undefined|outside buffer/);
    }),
    { seed: 3, numRuns: 200 },
  );
});
