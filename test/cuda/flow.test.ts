// Our reading of branches and calls, against NVIDIA's disassembler.
import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { CodeObject } from '../../debuginfo/code-object';
import { flowAt } from '../../plugins/cuda/cubin/flow';
import { scratchDirectory } from '../support/child';
import { CUDA_TOOLS, Cubin } from './cubin';

function expectedFlow(text: string, base: bigint) {
  const [, guard, name, number] = /^(@\S+ )?([A-Z_0-9]+)(?:.* (0x\w+)$)?/.exec(text);
  const target = number && BigInt(number) + (text.includes('.ABS') ? 0n : base);
  if (name === 'BRA') return { kind: guard || text.includes(',') ? 'branch' : 'jump', target };
  if (name === 'CALL') return guard || !target ? undefined : { kind: 'call', target };
  if (name === 'RET') return guard ? undefined : { kind: 'return' };
  return ['BAR', 'EXIT'].includes(name) ? undefined : { kind: 'next' };
}

test.each(['sm75', 'sm90', 'sm120'].flatMap((sm) => [`${sm}-debug`, `${sm}-lineinfo`]))('%s', (name) => {
  const cubin = new Cubin(name);
  const code = new CodeObject(cubin.image);
  const file = join(scratchDirectory(), 'code');
  const kinds = new Set();
  const addresses = code.codeSections.flatMap(({ address, size }) =>
    Array.from({ length: size / 16 }, (_, i) => address + BigInt(16 * i)),
  );
  writeFileSync(file, Buffer.concat(code.codeSections.map(({ address }) => code.bytesFrom(address))));
  const listing = execFileSync(join(CUDA_TOOLS, 'nvdisasm'), ['-b', `SM${cubin.sm}`, file], { encoding: 'utf8' });
  for (const [, digits, text] of listing.matchAll(/\/\*(\w+)\*\/\s+(.*?) ?;/g)) {
    const offset = Number.parseInt(digits, 16);
    const address = addresses[offset / 16];
    const { size: _, ...flow } = flowAt(code, address) ?? {};
    expect([text, flow]).toEqual([text, expectedFlow(text, address - BigInt(offset)) ?? {}]);
    kinds.add(flow.kind);
  }
  expect([...kinds]).toEqual(expect.arrayContaining(['next', 'jump', 'call', 'return', undefined]));
});
