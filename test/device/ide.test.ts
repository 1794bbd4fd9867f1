// What an IDE does without the adapter, and the settings of examples/ide.
import { copyFileSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Child, scratchDirectory } from '../support/child';
import { DapClient } from '../support/dap-client';
import { Editor } from '../support/editor-client';
import { DIST, ROOT } from '../support/paths';
import { hostProgram, kernel, launchOf, lineOf, placeOf, source } from '../support/programs';
import { serve } from '../support/server';

function configuration(name: string, folder = '') {
  const text = readFileSync(join(ROOT, `examples/ide/${name}.launch.json`), 'utf8');
  return JSON.parse(text.replace(/\$\{workspaceFolder\}/g, folder)).configurations[0];
}

interface Ide {
  /** Each returns the name of the thread that stopped, and its function. A breakpoint with a condition stays. */
  runTo(file: string, mark: string, condition?: string): Promise<string>;
  resume(): Promise<void>;
  pause(): Promise<void>;
  stop(): Promise<string>;
  threadNames(): Promise<string>;
  variables(): Promise<string>;
}

async function lldbDap(program: string, port: number): Promise<Ide> {
  const dap = new DapClient();
  await dap.request('initialize', { adapterID: 'lldb-dap', linesStartAt1: true, pathFormat: 'path' });
  const attach = dap.send('attach', { program, attachCommands: [`gdb-remote ${port}`], stopOnEntry: true });
  await dap.event('initialized');
  await dap.request('configurationDone');
  await dap.response(attach);
  let { threadId } = (await dap.event('stopped')).body;
  await dap.request('threads');
  const frame = async () => (await dap.request('stackTrace', { threadId })).stackFrames[0];
  const threads = async () => (await dap.request('threads')).threads;
  const ide = {
    resume: () => dap.request('continue', { threadId }),
    pause: async () => void (await dap.request('pause', { threadId }).then(() => ide.stop())),
    async stop() {
      for (let stop = { preserveFocusHint: true }; stop.preserveFocusHint; threadId = stop.threadId)
        stop = (await dap.event('stopped')).body;
      return `${(await threads()).find(({ id }) => id === threadId).name} in ${(await frame()).name}`;
    },
    async runTo(file, mark, condition?) {
      const setLines = (breakpoints) => dap.request('setBreakpoints', { source: { path: source(file) }, breakpoints });
      await setLines([{ line: lineOf(file, mark), condition }]);
      await ide.resume();
      const where = await ide.stop();
      if (!condition) await setLines([]);
      return where;
    },
    threadNames: async () => JSON.stringify(await threads()),
    async variables() {
      const [locals] = (await dap.request('scopes', { frameId: (await frame()).id })).scopes;
      return (await dap.request('variables', locals)).variables.map(({ name, value }) => `${name}=${value}`).join();
    },
  };
  return ide;
}

async function gdbMi(program: string, port?: number, options = {}) {
  const { setupCommands, miDebuggerServerAddress } = configuration('cppdbg');
  const gdb = new Child(['gdb', '-q', '-nx', '--interpreter=mi', '-ex', 'set mi-async on', program], options);
  const ask = async (command: string) => {
    gdb.type(command);
    const [line, outcome] = await gdb.waitFor(/^\^(\w+).*\n/m);
    if (outcome === 'error') throw new Error(line);
    return line;
  };
  for (const { text } of setupCommands) await ask(text);
  await ask(`-target-select remote ${port ? `:${port}` : miDebuggerServerAddress}`);
  const ide = {
    resume: async () => void (await ask('-exec-continue')),
    pause: async () => void (await ask('-exec-interrupt').then(() => ide.stop())),
    async stop() {
      const [, name, id] = await gdb.waitFor(/\*stopped.*func="(.*?)".*thread-id="(\d+)"/);
      return `${/name="(.*?)"/.exec(await ask(`-thread-info ${id}`))[1]} in ${name}`;
    },
    runTo: (file, mark) => ide.runToPlace(placeOf(file, mark)),
    async runToPlace(place) {
      await ask(`-break-insert -f -t ${place}`);
      await ide.resume();
      return ide.stop();
    },
    threadNames: () => ask('-thread-info'),
    variables: async () => (await ask('-stack-list-variables --all-values')).replace(/",(arg="1",)?value="/g, '='),
  };
  return ide;
}

describe.each([
  ['lldb-dap', lldbDap],
  ["gdb's machine interface", gdbMi],
])('%s', (_, connect) => {
  async function start(command: string[]) {
    const server = await serve(command);
    return { server, ide: await connect(command[0], server.port) };
  }

  test('stops in host and kernel, and shows variables', async () => {
    const { ide } = await start(launchOf('exchange', 1, 32));
    expect(await ide.runTo('kernels.c', 'after')).toMatch(/exchange block\(0,0,0\) thread\(0,0,0\) in exchange/);
    expect(await ide.variables()).toContain('id=0');
    expect(await ide.runTo('launch.c', 'synchronized')).toMatch(/ in main/);
  });

  test('pauses a spinning kernel', async () => {
    const { ide, server } = await start(launchOf('spin', 2, 32));
    await ide.resume();
    await server.waitFor(/spinning/);
    await ide.pause();
    expect(await ide.threadNames()).toContain('spin block(1,0,0) thread(0,0,0)');
  });

  test('selects the lane of a fault', async () => {
    const { ide } = await start(launchOf('bad_address', 2, 64));
    await ide.resume();
    expect(await ide.stop()).toMatch(/bad_address block\(1,0,0\) thread\(6,0,0\) in bad_address/);
  });
});

test("lldb-dap tests a breakpoint's condition for every lane", async () => {
  const command = launchOf('fill', 2, 32);
  const ide = await lldbDap(command[0], (await serve(command)).port);
  expect(await ide.runTo('kernels.c', 'fill', 'threadIdx.x % 16 == 13')).toContain('block(0,0,0) thread(13,0,0)');
  expect(await ide.variables()).toContain('id=13');
  await ide.resume();
  expect(await ide.stop()).toContain('block(0,0,0) thread(29,0,0)');
  await ide.resume();
  expect(await ide.stop()).toContain('block(1,0,0) thread(13,0,0)');
});

test('each example needs F5 alone', async () => {
  const [cwd, file] = [scratchDirectory(), '../../examples/dot-product/kernel.c'];
  copyFileSync(hostProgram('../../examples/dot-product/host.c'), join(cwd, 'host'));
  copyFileSync(kernel(file), join(cwd, 'kernel.elf'));
  const editor = new Editor();
  const breakpoints = [{ name: 'product' }];
  await editor.start('launch', configuration('accel-server', cwd), () =>
    editor.request('setFunctionBreakpoints', { breakpoints }),
  );
  expect((await editor.stop()).frames[0].name).toBe('product');
  const { program } = configuration('cppdbg', cwd);
  const ide = await gdbMi(program, undefined, { cwd, env: { PATH: `${DIST}:${process.env.PATH}` } });
  expect(await ide.runToPlace('product')).toBe('dot block(0,0,0) thread(0,0,0) in product');
});
