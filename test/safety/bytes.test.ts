// Arguments, variables and paths need not be UTF-8. Node cannot pass such bytes, so bash does.
import { join } from 'node:path';
import { Cubin } from '../cuda/cubin';
import { writeDump } from '../cuda/dump-writer';
import { Child, run, scratchDirectory } from '../support/child';
import { connectGdb, connectLldb } from '../support/command-client';
import { SERVER } from '../support/paths';
import { cpuProgram } from '../support/programs';
import { RawClient } from '../support/raw-client';

const hexOf = (latin1: string) => Buffer.from(latin1, 'latin1').toString('hex');
/** Prints its directory, its argument and two variables in hex. */
const SHOW =
  'printf %s, "$(basename "$(pwd -P)")" "$0" "$ODD" "$(tr "\\0" "\\n" </proc/$$/environ | LC_ALL=C grep ^N.=)" | od -An -v -tx1 | tr -d " \\n"';
const SHOWN = hexOf('caf\xe9,\xff\xfeA,a\xffb,N\xe9=1,');

/** Runs `script` in a new directory named `caf\xe9`, with the server in `$0`. */
function inOddDirectory(script: string, ...args: string[]) {
  const enter = "mkdir $'caf\\xe9' && cd $'caf\\xe9'";
  return new Child(['bash', '-c', `${enter} && ${script}`, SERVER, ...args], { cwd: scratchDirectory() });
}

const portOf = async (server: Child) => Number((await server.waitFor(/port (\d+)\n/))[1]);
const WITH_VARIABLES = "cp /bin/bash $'sh\\xe9' && exec env ODD=$'a\\xffb' $'N\\xe9=1'";

test('on the command line', async () => {
  const server = inOddDirectory(
    `${WITH_VARIABLES} "$0" --no-startup-with-shell :0 $'sh\\xe9' -c "$1" $'\\xff\\xfeA'`,
    SHOW,
  );
  const client = await RawClient.connect(await portOf(server));
  expect(await client.ask('qXfer:exec-file:read::0,1000')).toMatch(/caf\xe9\/sh\xe9$/);
  await client.ask('D');
  await server.waitFor(new RegExp(SHOWN));
});

test('through `debug`', async () => {
  const session = inOddDirectory(
    `${WITH_VARIABLES} SHELL=/bin/bash "$0" debug $'./sh\\xe9' -c 'eval "$SHOW"' $'\\xff\\xfeA'`,
  );
  session.type(`set environment SHOW=${SHOW}\nset startup-with-shell off\nrun`);
  await session.waitFor(new RegExp(SHOWN));
});

test('in the packets that launch a program and that reach files', async () => {
  const server = inOddDirectory('cd .. && exec "$0" --no-startup-with-shell --multi :0');
  const client = await RawClient.connect(await portOf(server));
  for (const packet of [
    `QSetWorkingDir:${hexOf('caf\xe9')}`,
    `QEnvironmentHexEncoded:${hexOf('ODD=a\xffb')}`,
    'QEnvironment:N\xe9=1',
    `QSetSTDOUT:${hexOf('out\xe9')}`,
  ]) {
    expect(await client.ask(packet)).toBe('OK');
  }
  await client.ask('QPassSignals:14');
  await client.ask(`vRun;${['/bin/bash', '-c', SHOW, '\xff\xfeA'].map(hexOf).join(';')}`);
  expect(await client.ask('c')).toMatch(/^W00/);
  const path = hexOf('caf\xe9/out\xe9');
  const fd = (await client.ask(`vFile:open:${path},0,0`)).slice(1);
  expect(await client.ask(`vFile:pread:${fd},100,0`)).toContain(SHOWN);
  expect([await client.ask(`vFile:unlink:${path}`), await client.ask(`vFile:exists:${path}`)]).toEqual(['F0', 'F,0']);
});

test.each([
  ['gdb', (port: number, program: string) => connectGdb(port, program, { first: [] })],
  ['lldb', connectLldb],
])("in a library's path, for %s", async (_, connect) => {
  const [program, library] = [cpuProgram('opener.c'), cpuProgram('chaos-library.c', '-shared', '-fPIC')];
  const server = inOddDirectory(
    'cp "$2" . && exec "$0" --wrapper env LD_PRELOAD="$PWD/chaos-library" -- :0 "$1"',
    program,
    library,
  );
  const client = await connect(await portOf(server), program);
  await client.command('b main');
  await client.command('continue');
  expect(await client.command('p in_library(2)')).toMatch(/\b7\b/);
});

test('in the paths of a dump and of its program', async () => {
  const cubin = new Cubin('sm90-debug');
  const dump = writeDump(join(scratchDirectory(), 'dump'), [
    { cubin, blocks: [[{ pc: cubin.find('leaf', 'load')[0] }]] },
  ]);
  const server = inOddDirectory(
    `cp "$1" $'d\\xe9' && cp /bin/true $'p\\xe9' && exec "$0" core :0 $'d\\xe9' --exe $'p\\xe9'`,
    dump,
  );
  const client = await RawClient.connect(await portOf(server));
  expect(await client.ask('qXfer:exec-file:read::0,1000')).toMatch(/caf\xe9\/p\xe9$/);
});

test('but the path of a socket is refused', async () => {
  const { status, output } = await run(['bash', '-c', `"$0" --multi $'/caf\\xe9'`, SERVER]);
  expect([status, output]).toEqual([1, expect.stringContaining('must be UTF-8')]);
});

test('and so is a newline in an argument for lldb, which would run the rest as a command', async () => {
  const refusal = await run([SERVER, 'debug', '--with', 'lldb-22', '/bin/true', 'x\ny']);
  expect(refusal).toEqual({ status: 1, output: expect.stringContaining('newline in an argument') });
});
