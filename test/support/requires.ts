import { gdbCommand, lldbCommand } from './paths';

/** `test`, unless the machine lacks something; the run then ends with a warning that names the test and the cause. */
export function testIf(isPossible: unknown, lack: string) {
  return (name: string, body: () => Promise<void> | void) =>
    isPossible ? test(name, body) : test.skip(`${name} (NOT RUN: ${lack})`, body);
}

export const withLldb = (version: number) => testIf(lldbCommand(version), `lldb ${version} could not be installed`);
export const withGdb = (version: number) => testIf(gdbCommand(version), `gdb ${version} could not be installed`);
export const asRoot = testIf(process.getuid?.() === 0, 'it needs root');
