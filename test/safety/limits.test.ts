// The limits of docs/limits.md: what is within one works, and what is past it is refused in words.
import { readFileSync, truncateSync, writeFileSync } from 'node:fs';
import { OP } from '../../debuginfo/dwarf/constants';
import { evaluate } from '../../debuginfo/dwarf/evaluate';
import { readDebugInfo } from '../../debuginfo/dwarf/info-reader';
import { writeDebugInfo } from '../../debuginfo/dwarf/info-writer';
import { operation } from '../../debuginfo/dwarf/model';
import { bufferSource, ElfFile } from '../../debuginfo/elf-file';
import { run, scratchDirectory } from '../support/child';
import { gdbOn } from '../support/command-client';
import { SERVER } from '../support/paths';
import { addressOf } from '../support/processes';
import { cpuProgram, kernel, launchOf } from '../support/programs';
import { errorText, LLDB_FEATURES, RawClient, stopFields } from '../support/raw-client';
import { serve } from '../support/server';

const program = () => cpuProgram('threads.c', '-no-pie');
const connect = async () => RawClient.connect((await serve([program(), 'cross', '1'])).port, LLDB_FEATURES);

test('a packet, and one read of memory', async () => {
  const client = await connect();
  const main = addressOf(program(), 'main');
  expect(await client.ask(`m${main},1000000`)).toMatch(/^([0-9a-f]{2}){1000}/);
  expect(errorText(await client.ask(`m${main},1000001`))).toBe('one packet reads at most 16 MiB');
  expect(errorText(await client.ask(`X${main},1:${'a'.repeat(17 << 20)}`))).toContain(`at most ${16 << 20} bytes`);
  expect(await client.ask('qC')).toMatch(/^QC/);
});

test('nesting in JSON', async () => {
  const client = await connect();
  const nested = (depth: number) => client.ask(`jModulesInfo:${'['.repeat(depth)}${']'.repeat(depth)}`);
  expect(errorText(await nested(64))).not.toContain('64');
  expect(errorText(await nested(1_000_000))).toContain('64');
  expect(await client.ask('qC')).toMatch(/^QC/);
});

test('a condition that never ends counts as true', async () => {
  const client = await connect();
  const jumpToItself = 'X3,210000';
  expect(await client.ask(`Z0,${addressOf(program(), 'main')},1;${jumpToItself}`)).toBe('OK');
  expect(stopFields(await client.ask('c')).reason).toBe('breakpoint');
});

test('steps of a DWARF expression', () => {
  expect(() => evaluate([operation(OP.skip, -1)], {} as never)).toThrow('does not end');
});

test('nesting of DWARF entries', () => {
  const read = (depth: number) => {
    let entry = { tag: 0x0b, attributes: new Map(), children: [] };
    for (let level = 1; level < depth; level++) entry = { ...entry, children: [entry] };
    const sections = writeDebugInfo([entry]);
    return readDebugInfo((name) => sections.get(name) ?? Buffer.alloc(0));
  };
  expect(read(512)).toHaveLength(1);
  expect(() => read(514)).toThrow(/512/);
});

test('a section that would unpack to more than 1 GiB costs only its debug information', async () => {
  const image = readFileSync(kernel('kernels.c', '-gz=zlib'));
  image.writeBigUInt64LE(1n << 40n, new ElfFile(bufferSource(image)).section('.debug_info').offset + 8);
  const [host, , ...rest] = launchOf('fill', 1, 32);
  const file = `${scratchDirectory()}/kernel.elf`;
  writeFileSync(file, image);
  const { gdb } = await gdbOn([host, file, ...rest]);
  await gdb.transcript('(gdb) break fill\n(gdb) continue\n some debug information cannot be used\n in fill ()');
});

test("a dump's count of sections", async () => {
  const header = Buffer.alloc(128);
  header.write('\x7fELF\x02\x01\x01\x33', 'latin1');
  header.writeUInt16LE(4, 16);
  header.writeUInt16LE(190, 18);
  header.writeBigUInt64LE(64n, 40);
  header.writeUInt16LE(64, 58);
  header.writeBigUInt64LE(1n << 30n, 64 + 32);
  const file = `${scratchDirectory()}/dump`;
  writeFileSync(file, header);
  truncateSync(file, 2 ** 37);
  expect(await run([SERVER, 'core', ':0', file])).toEqual({ status: 1, output: expect.stringMatching(/sections/) });
});
