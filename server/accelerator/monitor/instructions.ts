// The device's real instructions, where a client sees filler.
import { hexAddress } from '../../target/errors';
import type { Viewpoint } from '../../target/target';
import type { ShownDevice } from '../facade/shown-device';
import type { DeviceModel } from '../model/device-model';
import { complaint, currentLane, needLane, parseNumber } from './arguments';

const DEFAULT_INSTRUCTIONS = 8n;
const MAX_INSTRUCTIONS = 10_000;

export interface Instruction {
  readonly address: bigint;
  readonly bytes: Buffer;
  readonly text: string;
  readonly function?: string;
  /** `file:line`. */
  readonly place?: string;
}

function* decodeFrom(start: bigint, { modules, device }: DeviceModel): Generator<Instruction> {
  for (let address = start, module = modules.at(address); module && device.disassemble; module = modules.at(address)) {
    const code = module.code.bytesFrom(address - module.bias);
    const { size, text } = device.disassemble(address, code);
    const frames = module.describe(address);
    yield { address, bytes: code.subarray(0, size), text, function: frames.at(-1)?.function, place: frames[0]?.place };
    address += BigInt(size);
  }
}

/**
 * `count` from the one that holds `address`, after at most `before` of its function's. Fewer where the code ends.
 * Instructions may differ in length, so earlier ones are found from the function's start.
 */
export function instructionsAround(model: DeviceModel, address: bigint, before: number, count: number): Instruction[] {
  const module = model.modules.at(address);
  if (!module) throw complaint(`there is no device code at ${hexAddress(address)}`);
  if (!model.device.disassemble) throw complaint(`plugin ${model.plugin.name} has no disassembler`);
  if (count > MAX_INSTRUCTIONS) throw complaint(`this command shows at most ${MAX_INSTRUCTIONS} instructions`);
  // A thread may be shown one byte into its instruction.
  const first = address - (address % BigInt(model.device.conventions.instructionAlignment));
  const symbol = before > 0 ? module.code.functionSymbolAt(first - module.bias) : undefined;
  const [earlier, later]: [Instruction[], Instruction[]] = [[], []];
  for (const instruction of decodeFrom(symbol ? symbol.value + module.bias : first, model)) {
    const isEarlier = instruction.address + BigInt(instruction.bytes.length) <= first;
    if (!isEarlier && later.length === count) break;
    (isEarlier ? earlier : later).push(instruction);
  }
  return [...earlier.slice(Math.max(earlier.length - before, 0)), ...later];
}

/** That of `preferred`, if it has code at the address. */
export function modelWithCode(
  devices: readonly ShownDevice[],
  preferred: ShownDevice,
  address: bigint,
): DeviceModel | undefined {
  return [preferred, ...devices].find(({ model }) => model.modules.at(address))?.model;
}

export function disassemble(
  devices: readonly ShownDevice[],
  [addressWord, countWord]: readonly string[],
  from: Viewpoint,
): string {
  const current = currentLane(devices, from);
  const start = addressWord ? parseNumber(addressWord, 'the address') : needLane(current).pc;
  const count = Number(countWord ? parseNumber(countWord, 'the count') : DEFAULT_INSTRUCTIONS);
  const model = modelWithCode(devices, current.shown, start) ?? current.shown.model;
  const lines = instructionsAround(model, start, 0, count).map(
    ({ address, text, place }) =>
      `${address === current.lane?.pc ? '=>' : '  '} ${hexAddress(address)}: ${place ? `${text.padEnd(32)} # ${place}` : text}\n`,
  );
  return lines.join('');
}
