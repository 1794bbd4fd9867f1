import { basename } from 'node:path';
import type { DebugProtocol as Dap } from '@vscode/debugprotocol';
import type { Backend } from './backend';

/** The protocol wants as many as were asked for, and this stands where there is none. */
const NO_INSTRUCTION: Dap.DisassembledInstruction = { address: '-1', instruction: '', presentationHint: 'invalid' };

/** Undefined for the host's code. `sources` are those that the editor has heard of, since the server gives no paths. */
export async function deviceInstructions(
  backend: Backend,
  { memoryReference, offset = 0, instructionOffset = 0, instructionCount }: Dap.DisassembleArguments,
  sources: readonly Dap.Source[],
): Promise<Dap.DisassembledInstruction[] | undefined> {
  if (!/^0x[\da-f]+$/i.test(memoryReference)) return undefined;
  const start = BigInt.asUintN(64, BigInt(memoryReference) + BigInt(offset));
  const [before, count] = [Math.max(-instructionOffset, 0), Math.max(instructionOffset + instructionCount, 1)];
  const found = await backend.ask({ ask: 'instructions', address: `0x${start.toString(16)}`, before, count });
  if (found.length === 0) return undefined;
  const first = found.findLastIndex(({ address }) => BigInt(address) <= start) + instructionOffset;
  return Array.from({ length: instructionCount }, (_, i) => {
    const { address, bytes = '', text = '', function: symbol, place } = found[first + i] ?? {};
    if (!address) return NO_INSTRUCTION;
    const [, file, line] = /^(.*):(\d+)$/.exec(place ?? '') ?? [];
    const location = sources.find(({ path = '' }) => basename(path) === file);
    const instructionBytes = bytes.replace(/..(?!$)/g, '$& ');
    return { address, instructionBytes, instruction: text, symbol, ...(location && { location, line: Number(line) }) };
  });
}
