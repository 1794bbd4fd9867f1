// The stored format: what earlier releases wrote, and what damage does.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import fc from 'fast-check';
import { ByteWriter } from '../../debuginfo/byte-writer';
import { plugin } from '../../plugins/mock/plugin';
import { SIGNATURE } from '../../server/accelerator/dump/format/manifest';
import { decodeState, encodeState } from '../../server/accelerator/dump/format/state-record';
import { createDumpTarget } from '../../server/accelerator/dump/read/dump-target';
import { preamble, programHeaders } from '../../server/accelerator/dump/write/elf-core';
import { NO_CLIENT } from '../../server/target/client';
import { TargetError } from '../../server/target/errors';
import { run } from '../support/child';
import { ROOT, SERVER } from '../support/paths';
import { driversOn, observe, scratchFile, serveCore } from './support';

/** Never write this again: users' files are not. It is of test/programs/crash.c as that was then, under `run`. */
const VERSION_1 = join(ROOT, 'test/cores/fixtures/version-1.core.gz');
const whole = gunzipSync(readFileSync(VERSION_1));
const manifestAt = whole.lastIndexOf('ACCEL\0') + 8;

function saved(bytes: Buffer, path = scratchFile()): string {
  writeFileSync(path, bytes);
  return path;
}

test('a core of version 1 opens, without any of its files', async () => {
  const values = ['id', 'mine[-1]', '(*data)[1 + id]', 'table[2]', 'deep[99]'].map((each) => [each, 1] as const);
  for (const driver of await driversOn([VERSION_1])) {
    expect(await observe(driver, values, ['faults'])).toEqual([
      'crash block(1,0,0) thread(6,0,0)',
      'poke crash.c:8',
      'crash crash.c:19',
      ...['70', '1069', '210', '30', '70'],
      'Device fault: bad address 0x40 in kernel crash, block(1,0,0) thread(6,0,0), at crash.c:8',
    ]);
  }
});

test('a later version is refused by its number, and a missing plugin costs only its device', async () => {
  expect(await run([SERVER, 'core', ':0', saved(Buffer.from(whole).fill(2, manifestAt, manifestAt + 1))])).toEqual({
    status: 1,
    output: expect.stringContaining('it has version 2 of the format, and this release reads up to 1'),
  });
  expect((await serveCore([VERSION_1, '--no-plugins'])).output.all).toContain('is not shown: it needs plugin mock');
});

/** Asks what a client would. Only a refusal in words may be thrown on the way. */
function examine(path: string): { answers: (string | undefined)[]; messages: string[] } {
  const [answers, messages] = [[], []];
  const attempt = (request: () => string) => {
    try {
      answers.push(request());
    } catch (error) {
      if (!(error instanceof TargetError)) throw error;
      answers.push(undefined);
      messages.push(error.message);
    }
  };
  attempt(() => {
    const plugins = { loaded: [plugin], problems: new Map() };
    const warn = (line: string) => void (/^(cannot find|\d+ of its files)/.test(line) || messages.push(line));
    const target = createDumpTarget({ paths: [path], plugins, files: undefined, say() {}, warn });
    target.connect(NO_CLIENT);
    const [host, thread = host] = target.threads.list();
    attempt(() => ['rip', 'rsp', 'xmm0'].map((key) => host.registers.read(key).toString('hex')).join());
    attempt(() => `${target.memory.read(host, host.registers.read('rsp').readBigUInt64LE(), 1).length}`);
    for (const line of [
      'where',
      'kernels',
      'faults',
      'registers',
      'read local 0xffe0 16',
      'read shared 0 8',
      'disassemble',
    ]) {
      const [name, ...words] = line.split(' ');
      attempt(() => target.commands.find((each) => each.name === name).run(words, { pid: host.pid, thread }, () => {}));
    }
    return 'opened';
  });
  return { answers, messages };
}

test('a core that is cut short or corrupted gives the same answers, or a message', () => {
  const path = saved(whole);
  const intact = examine(path);
  expect([intact.messages, intact.answers.join()]).toEqual([[], expect.stringContaining('poke crash.c:8')]);
  const tablesEnd = whole.indexOf('"warnings"') + 16;
  const offset = fc.oneof(
    fc.nat(200),
    fc.nat(tablesEnd),
    fc.integer({ min: Number(whole.readBigUInt64LE(32)), max: tablesEnd }),
    fc.nat(whole.length - 1),
  );
  const changes = fc.array(fc.tuple(offset, fc.nat(255)), { maxLength: 3 });
  fc.assert(
    fc.property(changes, fc.option(offset, { freq: 2 }), (edits, size) => {
      const bytes = Buffer.from(whole.subarray(0, size ?? undefined));
      for (const [at, value] of edits) bytes[at] = value;
      const { answers, messages } = examine(saved(bytes, path));
      expect(messages.join()).not.toMatch(/TypeError|RangeError|out of range\. It must|undefined|outside buffer/);
      // A file that is only cut short has no wrong bytes. The first two answers are the host's.
      if (edits.length === 0)
        for (const i of [0, 1]) expect([undefined, 'opened', intact.answers[i]]).toContain(answers[i]);
      if (size !== null || `${answers}` !== `${intact.answers}`) expect(messages).not.toEqual([]);
    }),
    { seed: 17, numRuns: 300 },
  );
});

test('state records are read as they were written', () => {
  const word = fc.bigInt({ min: 0n, max: 2n ** 64n - 2n });
  const maybe = (value) => fc.option(value, { nil: undefined });
  const bytes = fc.uint8Array().map((array) => Buffer.from(array));
  const list = (fields) => fc.array(fc.record(fields, { noNullPrototype: true }), { maxLength: 4 });
  const state = fc.record({
    registers: list({ index: fc.nat(65535), size: fc.nat(65535), bytes }),
    lanes: list({ mask: word, pc: maybe(word), calls: maybe(list({ returnAddress: word, cfa: maybe(word) })) }),
    memory: list({ space: fc.nat(255), lane: fc.nat(255), address: word, bytes }),
  });
  fc.assert(
    fc.property(state, (record) => {
      const out = new ByteWriter();
      encodeState(record, out);
      expect(decodeState(out.string('of a later release').finish())).toEqual(record);
    }),
    { seed: 17 },
  );
});

test("more segments than ELF's header can count are read by readelf", async () => {
  const load = (_, i: number) => ({
    start: BigInt(i) << 13n,
    end: (BigInt(i) << 13n) + 1n,
    offset: 0,
    area: { permissions: 'r' },
  });
  const table = programHeaders({ offset: 0, size: 0 }, Array.from({ length: 70_000 }, load));
  const header = preamble(preamble(0, 0).length, 70_001);
  expect(header.includes(SIGNATURE)).toBe(true);
  const { output } = await run(['readelf', '-h', saved(Buffer.concat([header, table]))]);
  expect(output).toMatch(/Number of program headers: +65535 \(70001\)/);
});
