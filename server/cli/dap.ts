import { parseArgs } from 'node:util';
import { Adapter } from '../adapter/adapter';
import { findClient } from './clients';

/** Resolves when the editor has left, and has been sent all that there is. */
export async function dap(args: string[]): Promise<void> {
  const { values } = parseArgs({ args, options: { with: { type: 'string', default: 'lldb-dap' } } });
  const { stdin: input, stdout: output } = process;
  await new Promise<void>((finished) => new Adapter({ lldbDap: findClient(values.with), input, output, finished }));
  await new Promise((resolve) => output.write('', resolve));
}
