import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import fc from 'fast-check';
import { accessesOf } from '../../plugins/amd/accesses';
import { fetchImage, parseUri } from '../../plugins/amd/code-object-uri';
import { FunctionFlow } from '../../plugins/amd/function-flow';
import { parseInstruction, registersOf } from '../../plugins/amd/instruction';
import { waitingPc } from '../../plugins/amd/waiting-lane';
import { scratchDirectory } from '../support/child';

describe('the URI of a code object', () => {
  const inC = (value: number, base: number) => ({ 8: '0', 10: '', 16: '0x' })[base] + value.toString(base);

  test('gives back its path, offset and size, however they are written', () => {
    const parts = [fc.string({ unit: 'grapheme' }), fc.nat(), fc.integer({ min: 1, max: 2 ** 30 })];
    const spelling = [fc.constantFrom(8, 10, 16), fc.constantFrom('#', '?')];
    const property = fc.property(...parts, ...spelling, (name, offset, size, base, mark) => {
      const range = `${mark}offset=${inC(offset, base)}&size=${inC(size, base)}`;
      const expected = { offset: BigInt(offset), size };
      expect(parseUri(`file:///${encodeURIComponent(name)}${range}`)).toEqual({
        kind: 'file',
        path: `/${name}`,
        ...expected,
      });
      expect(parseUri(`memory://12${range}`)).toEqual({ kind: 'memory', ...expected });
    });
    fc.assert(property);
    expect(parseUri('file:///a.co')).toEqual({ kind: 'file', path: '/a.co', offset: 0n });
  });

  test.each([
    ['ftp://a', 'neither a file nor memory'],
    ['memory://1#offset=8', 'no size'],
    ['file:///a#offset=09', 'not a number'],
    ['file:///a#size=0x80000000', 'larger than'],
  ])('%s is refused', (uri, cause) => expect(() => parseUri(uri)).toThrow(cause));

  test('may not name a pipe, which would block the server, or a whole file that is too large', () => {
    const [pipe, large] = ['pipe', 'large'].map((name) => join(scratchDirectory(), name));
    execFileSync('mkfifo', [pipe]);
    execFileSync('truncate', ['--size=2G', large]);
    expect(() => fetchImage(parseUri(`file://${pipe}`))).toThrow('not a regular file');
    expect(() => fetchImage(parseUri(`file://${large}`))).toThrow('larger than');
  });
});

describe('without unwind rules, a saved register', () => {
  const MODEL = { lanes: 64, isScaled: false };
  const listing = (lines: string[]) => lines.map((text, i) => parseInstruction(BigInt(4 * i), 4, text));
  const entryValuesAt = (code, pc: bigint) => new FunctionFlow(code, MODEL).valuesAt(pc);

  test('is found only where running the code leaves it', () => {
    const scalar = fc.constantFrom('s4', 's5', 's30', 's33');
    const [vector, lane] = [fc.constantFrom('v1', 'v40'), fc.nat(1)];
    const step = fc.oneof(
      fc.tuple(fc.constant('s_mov_b32'), scalar, scalar),
      fc.tuple(fc.constant('s_add_i32'), scalar, scalar, fc.integer({ min: -64, max: 64 })),
      fc.tuple(fc.constant('s_xor_b32'), scalar, scalar, scalar),
      fc.tuple(fc.constant('v_writelane_b32'), vector, scalar, lane),
      fc.tuple(fc.constant('v_readlane_b32'), scalar, vector, lane),
    );
    const property = fc.property(fc.array(step, { maxLength: 12 }), (steps) => {
      const initial = (name: string) => 1000 * Number(name.slice(1));
      const machine = { s4: initial('s4'), s5: initial('s5'), s30: initial('s30'), s33: initial('s33') };
      for (const [mnemonic, to, from, third] of steps) {
        if (mnemonic === 'v_writelane_b32') machine[`${to}:${third}`] = machine[from];
        else if (mnemonic === 'v_readlane_b32') machine[to] = machine[`${from}:${third}`];
        else machine[to] = mnemonic === 's_xor_b32' ? Number.NaN : machine[from] + (third ?? 0);
      }
      const code = listing([
        ...steps.map(([mnemonic, ...operands]) => `${mnemonic} ${operands.join(', ')}`),
        's_nop 0',
      ]);
      const values = entryValuesAt(code, BigInt(4 * steps.length));
      for (const name of ['s30', 's33']) {
        const { place, addend } = values.find(name) ?? {};
        if (place) expect(machine[Object.values(place).join(':')] - addend).toBe(initial(name));
        else if (!steps.some(([, , , third]) => third === 0))
          expect(Object.values(machine)).not.toContain(initial(name));
      }
    });
    fc.assert(property);
  });

  test('is lost to a later instruction of a loop, and not to an epilogue that a branch has skipped', () => {
    const loop = listing(['s_nop 0', 's_mov_b32 s4, 0', 's_cbranch_scc0 65533']);
    expect(entryValuesAt(loop, 0n).find('s4')).toBeUndefined();
    const early = [
      's_mov_b32 s4, s33',
      's_mov_b32 s33, s32',
      's_cbranch_scc0 2',
      's_mov_b32 s33, s4',
      's_setpc_b64 s[30:31]',
    ];
    expect(entryValuesAt(listing([...early, 's_nop 0']), 20n).find('s32').place).toEqual({ register: 's32' });
    expect(entryValuesAt(listing([...early, 's_nop 0']), 20n).find('s33').place).toEqual({ register: 's4' });
  });

  test('is looked for where a call cannot have overwritten it', () => {
    const code = listing([
      's_mov_b32 s16, s33',
      'v_writelane_b32 v40, s16, 3',
      's_mov_b32 s5, s33',
      's_mov_b32 s33, 0',
    ]);
    const call = listing([...Array(4).fill(''), 's_swappc_b64 s[30:31], s[4:5]']).at(-1);
    const inCall = entryValuesAt([...code, call], call.address + 3n);
    expect([inCall.find('s33').place, inCall.find('s30')]).toEqual([{ register: 'v40', lane: 3 }, undefined]);
  });

  test('is followed along a branch that is too far for its offset', () => {
    const far = ['s_getpc_b64 s[4:5]', 's_add_u32 s4, s4, 16', 's_addc_u32 s5, s5, 0', 's_setpc_b64 s[4:5]'];
    const code = listing(['s_mov_b32 s34, s30', ...far, 's_mov_b32 s34, 0', 's_mov_b32 s30, 0', 's_nop 0']);
    expect(entryValuesAt(code, 20n)).toBeUndefined();
    expect(entryValuesAt(code, 28n).find('s30').place).toEqual({ register: 's34' });
  });

  test('may be one of a range', () => {
    const { operands, offset } = parseInstruction(0n, 8, 'flat_store_dwordx2 v[2:3], v[4:5] offset:-16 sc0');
    expect([operands.map(registersOf), offset]).toEqual([
      [
        ['v2', 'v3'],
        ['v4', 'v5'],
      ],
      -16,
    ]);
  });
});

test.each([
  ['global_load_ubyte v1, v[2:3], off', 1],
  ['global_store_b16 v[2:3], v1, off', 2],
  ['global_atomic_pk_add_f16 v[2:3], v1, off', 4],
  ['global_atomic_add_f64 v[2:3], v[4:5], off', 8],
  ['flat_load_dwordx4 v[4:7], v[2:3]', 16],
])('%s accesses %d bytes', (text, size) => {
  const waves = { operand: (_, operand) => (operand === 'v[2:3]' ? 0x1000n : 0n) };
  expect(accessesOf(parseInstruction(0n, 8, text), [], { id: 1, active: 4n }, waves)).toEqual([
    { lane: { wave: 1, lane: 2 }, address: 0x1000n, size },
  ]);
});

test.each([
  ['global_atomic_add v[0:1], v2, off', []],
  ['global_atomic_add v3, v[0:1], v2, off glc', ['v3']],
  ['flat_atomic_add v3, v[0:1], v2 sc0', ['v3']],
  ['global_atomic_add_u32 v3, v[0:1], v2, off th:TH_ATOMIC_RETURN', ['v3']],
  ['ds_add_u32 v0, v1', []],
  ['ds_add_rtn_u32 v2, v0, v1', ['v2']],
])('%s writes %j', (text, results) => expect(parseInstruction(0n, 8, text).results).toEqual(results));

describe('a lane that is switched off', () => {
  /** Its bit is clear in every register. */
  function waitsAt(...lines: string[]) {
    const code = [...lines, 'v_add_u32 v0, v0, v0', 's_endpgm'].map((text, i) =>
      parseInstruction(BigInt(4 * i), 4, text),
    );
    const stackModel = { lanes: 64, isScaled: false };
    const module = {
      stackModel,
      flowAt: () => new FunctionFlow(code, stackModel),
      registerNumber: () => 0,
      architecture: { space: () => ({}) },
    };
    return waitingPc(module, { pc: 0n, lane: () => 3, contents: () => Buffer.alloc(4) });
  }

  test('is switched on by a mask that has been inverted', () =>
    expect(waitsAt('s_not_b64 s[0:1], s[2:3]', 's_or_b64 exec, exec, s[0:1]')).toBe(8n));
  test('is given no place by a mask that depends on a scalar condition', () =>
    expect(() => waitsAt('s_cselect_b64 s[0:1], -1, 0', 's_or_b64 exec, exec, s[0:1]')).toThrow('s_cselect_b64'));
});
