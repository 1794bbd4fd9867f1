// The states of one lane on its way through `nested`, `middle` and `leaf`. Of each instruction, as nvdisasm shows it,
// only moves and what it does to the stack are carried out; any other result is a new arbitrary number. Nothing here reads the
// cubin's call frame information, so this can judge it.
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { CUDA_TOOLS, type Cubin, FIXTURES } from './cubin';
import { pattern, STACK, type WarpState } from './dump-writer';

const REGISTER_COUNT = 64;
const STACK_TOP = STACK.start + 0x200;

/** The text of each instruction, by the function's name in the source and the offset in it. */
function disassembly(fixture: string): (name: string, offset: number) => string {
  const text = execFileSync(join(CUDA_TOOLS, 'nvdisasm'), ['-c', join(FIXTURES, `${fixture}.cubin`)], {
    encoding: 'utf8',
  });
  const sections = text.split(/^\.text\./m).slice(1);
  return (name, offset) => {
    const own = sections.find((section) => new RegExp(`^(_Z\\d+)?${name}`).test(section));
    return new RegExp(`/\\*${offset.toString(16).padStart(4, '0')}\\*/\\s+(.*?)\\s*;`).exec(own)[1];
  };
}

export function callChain(fixture: string, cubin: Cubin): WarpState[] {
  const textOf = disassembly(fixture);
  const registers = Object.fromEntries(Array.from({ length: REGISTER_COUNT }, (_, i) => [i, pattern(0, i)]));
  const stack = Object.fromEntries(
    Array.from({ length: STACK.size / 4 }, (_, i) => [STACK.start + 4 * i, pattern(1, i)]),
  );
  registers[1] = STACK_TOP;
  return cubin.path().map(({ name, pc, calls }, i) => {
    const before = { pc, calls, lanes: [0], registers: { ...registers }, stack: { ...stack } };
    const text = textOf(name, Number(pc - cubin.entry(name)));
    const count = /^\S*\.128/.test(text) ? 4 : /^(\S*\.(64|WIDE|F64)|D[AMF])/.test(text) ? 2 : 1;
    const [, growth] = /^V?IADD3? R1, (?:PT, PT, )?R1, (-?0x\w+)/.exec(text) ?? [];
    const [, offset = '0'] = /\[R1\+(0x\w+)\]/.exec(text) ?? [];
    const [, stored] = /^STL\S* \[R1(?:\+\w+)?\], R(\d+)/.exec(text) ?? [];
    const [, written] = /^(?!RET|CALL|BRA|WARPSYNC)\S+ R(\d+),/.exec(text) ?? [];
    const [, moved] = /^MOV R\d+, R(\d+)$/.exec(text) ?? [];
    const isLoad = /^LDL\S* R\d+, \[R1[+\]]/.test(text);
    if (growth) registers[1] = (registers[1] + Number.parseInt(growth, 16)) >>> 0;
    for (let word = 0; word < count && written !== '1'; word++) {
      const address = registers[1] + Number(offset) + 4 * word;
      if (stored) stack[address] = registers[Number(stored) + word];
      if (written)
        registers[Number(written) + word] = isLoad ? stack[address] : (registers[moved] ?? pattern(2 + i, word));
    }
    return before;
  });
}
