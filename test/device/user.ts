// gdb or lldb in the merged view, for a test that is the same in both.
import { connectGdb, connectLldb } from '../support/command-client';
import { gdbDriver, lldbDriver } from '../support/drivers';

export type ClientName = 'gdb' | 'lldb';

export const EXITED = /exited normally|exited with status = 0/;

/** The lanes that the output reports a breakpoint for, as `BLOCK.THREAD`. */
export const lanesIn = (output: string) =>
  Array.from(
    output.matchAll(/block\((\d+),0,0\) thread\((\d+),0,0\)['"],? (?:hit|stop reason = breakpoint)/g),
    ([, block, thread]) => `${block}.${thread}`,
  );

export async function connectUser(name: ClientName, port: number, program: string) {
  const { client, driver } = await (name === 'gdb'
    ? connectGdb(port, program).then((gdb) => ({ client: gdb, driver: gdbDriver(gdb) }))
    : connectLldb(port, program).then((lldb) => ({ client: lldb, driver: lldbDriver(lldb) })));
  /** gdb's way or lldb's. */
  const say = (gdb: string, lldb: string) => client.command(name === 'gdb' ? gdb : lldb);
  return {
    ...driver,
    client,
    say,
    monitor: (command: string) => client.monitor(command),
  };
}
