// `accel-server dap`, in front of the real lldb-dap.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { Cubin } from '../cuda/cubin';
import { writeDump } from '../cuda/dump-writer';
import { Child, scratchDirectory } from '../support/child';
import { Editor } from '../support/editor-client';
import { SERVER } from '../support/paths';
import { launchOf, lineOf } from '../support/programs';
import { serve } from '../support/server';

const FILE = 'kernels.c';

test('a far lane is found by a float, shown across its wave, disassembled, left for another, and found again', async () => {
  const editor = new Editor();
  let id = 0;
  await editor.launch(launchOf('fill', 100, 128), async () => {
    [{ id }] = (await editor.setBreakpoints(FILE, ['fill', { condition: 'half == 6354.5' }])).breakpoints;
  });
  const hit = { reason: 'breakpoint', hitBreakpointIds: [id], name: 'block(99,0,0) thread(37,0,0) fill' };
  const stop = await editor.stop();
  expect(stop).toMatchObject(hit);
  const [frame] = stop.frames;
  expect(await editor.variables(frame.id, 'Wave')).toMatchObject({
    id: '12704, 12705, 12706, 12707, 12708, 12709, 12710, …, 12735',
    data: expect.stringMatching(/^0x\w+ in all lanes$/),
  });
  expect(await editor.console('lanes if id == 5 + 12700', frame.id)).toContain('block (99,0,0) thread (33,0,0)');
  expect(await editor.console('monitor kernels')).toContain('fill grid(100,1,1)');
  await expect(editor.console('lanes id + `1`', frame.id)).rejects.toThrow('not \\"`\\"');

  const memoryReference = frame.instructionPointerReference;
  const { instructions } = await editor.request('disassemble', {
    memoryReference,
    instructionOffset: -200,
    instructionCount: 202,
  });
  expect(instructions).toHaveLength(202);
  expect(instructions[0].presentationHint).toBe('invalid');
  expect(instructions.find(({ instruction }) => instruction).instruction).toMatch(/^addi sp/);
  expect(instructions[200]).toMatchObject({ instruction: expect.stringMatching(/^lw /), line: lineOf(FILE, 'fill') });
  expect(BigInt(instructions[200].address)).toBe(BigInt(memoryReference));

  await editor.console('lane block 98 thread 3');
  const other = await editor.stop();
  expect(other).toMatchObject({ reason: 'lane switch', name: 'block(98,0,0) thread(3,0,0) fill' });
  expect(await editor.variables(other.frames[0].id, 'Locals')).toMatchObject({ id: '12547' });

  await editor.request('restart');
  expect(await editor.stop()).toMatchObject(hit);
  await editor.request('continue', { threadId: editor.threadId });
  expect((await editor.event('exited')).body.exitCode).toBe(0);
  expect(editor.printed()).not.toMatch(/error|Traceback/i);
});

test('a plain breakpoint stops once a wave; a log point and a hit count see every lane', async () => {
  const editor = new Editor();
  await editor.launch(launchOf('stages', 1, 64), () => editor.setBreakpoints(FILE, ['stage1']));
  expect((await editor.stop()).name).toContain('thread(0,0,0)');
  expect((await editor.move('continue')).name).toContain('thread(32,0,0)');
  const logged = { logMessage: '<{threadIdx.x}>' };
  await editor.setBreakpoints(
    FILE,
    ['stage2', logged],
    ['stage4', { ...logged, condition: 'sum * 0.5 == 6' }],
    ['stage7', { hitCondition: '64' }],
  );
  expect((await editor.move('continue')).frames[0].line).toBe(lineOf(FILE, 'stage7'));
  const lanes = Array.from(editor.printed().matchAll(/<(\d+)>/g), ([, lane]) => Number(lane));
  expect(lanes.sort((a, b) => a - b)).toEqual([0, 1, ...Array.from({ length: 63 }, (_, i) => i + 1)]);
});

test('a step out of another thread leaves the hits of the one that stopped last to come', async () => {
  const editor = new Editor();
  await editor.launch(launchOf('stages', 1, 64), () =>
    editor.setBreakpoints(FILE, ['halve', { condition: 'threadIdx.x < 2' }]),
  );
  await editor.stop();
  const { threads } = await editor.request('threads');
  await editor.request('stepOut', { threadId: threads.find(({ name }) => name.includes('thread(32,')).id });
  expect((await editor.stop()).name).toContain('thread(32,0,0)');
  expect((await editor.move('continue')).name).toContain('thread(1,0,0)');
});

test('a condition that is changed while the program runs takes effect', async () => {
  const editor = new Editor();
  await editor.launch(launchOf('spin', 1, 32), () =>
    editor.setBreakpoints(FILE, ['released', { condition: 'id < -0.5' }]),
  );
  await editor.printing(/spinning/);
  await editor.setBreakpoints(FILE, ['released', { condition: 'id == 7.0' }]);
  const paused = await editor.move('pause');
  expect(paused).toMatchObject({ reason: 'pause', name: 'block(0,0,0) thread(0,0,0) spin' });
  expect(await editor.variables(paused.frames[1].id, 'Wave')).toMatchObject({ id: '0, 1, 2, 3, 4, 5, 6, …, 31' });
  await editor.request('evaluate', { expression: '*flag = 1', frameId: paused.frames[0].id, context: 'watch' });
  expect((await editor.move('continue')).name).toContain('thread(7,0,0)');
});

test('an edited condition takes effect, whether the server or lldb tests the old one and the new', async () => {
  const editor = new Editor();
  const edit = (condition: string) => editor.setBreakpoints(FILE, ['fill', { condition }]);
  await editor.launch(launchOf('fill', 1, 64), () => edit('id == 3'));
  await editor.stop();
  // The server refuses a long double.
  for (const [condition, lane] of [
    ['id == sizeof(long double) - 10', 6],
    ['id == sizeof(long double) - 5', 11],
    ['id == 40', 40],
  ] as const) {
    await edit(condition);
    expect((await editor.move('continue')).name).toContain(`thread(${lane},0,0)`);
  }
  await expect(editor.request('next', { threadId: 1 })).rejects.toThrow();
  await editor.request('accel/focus', { lane: '2' });
  const [{ id: frameId }] = (await editor.stop()).frames;
  const watch = { expression: 'isnan(half) + half * 0.5', frameId, context: 'watch' };
  expect((await editor.request('evaluate', watch)).result).toBe('8.5');
  await editor.request('continue', { threadId: editor.threadId });
  await editor.event('exited');
  await expect(editor.request('continue', { threadId: editor.threadId })).rejects.toThrow('has ended');
});

test('a lane that is switched off says so, and has a source line', async () => {
  const editor = new Editor();
  await editor.launch(launchOf('polling', 1, 64), () => editor.setBreakpoints(FILE, ['poll']));
  await editor.stop();
  await editor.request('accel/focus', { lane: '5' });
  const { description, frames } = await editor.stop();
  expect(description).toContain('switched off');
  expect(frames[0].source.name).toBe(FILE);
  expect(frames[0].line).toBeGreaterThan(lineOf(FILE, 'polled'));
});

test('no way to stop kills a job that was there before', async () => {
  const command = launchOf('spin', 2, 32);
  const job = new Child(command);
  await job.waitFor(/spinning/);
  const serverCommand = [SERVER, '--attach', '-', String(job.pid)];
  for (const configuration of [{ pid: job.pid }, { serverCommand, program: command[0] }]) {
    const editor = await new Editor().start('launch', configuration);
    await editor.request('disconnect', { terminateDebuggee: true });
    await editor.child.exited;
  }
  job.type('');
  await job.waitFor(/status 0, sum 128/);
});

test('an attached job survives a restart, and an editor that vanishes', async () => {
  const job = new Child(launchOf('spin', 2, 32));
  await job.waitFor(/spinning/);
  const editor = await new Editor().start('attach', { pid: String(job.pid), stopOnEntry: true });
  expect((await editor.stop()).frames[0].name).toBe('await');
  await editor.request('restart');
  expect((await editor.stop()).frames[0].name).toBe('await');
  await editor.request('disconnect', { restart: true, terminateDebuggee: true });
  const second = new Editor();
  await second.start('attach', { pid: job.pid }, () => second.setBreakpoints(FILE, ['released']));
  second.child.process.stdin.end();
  expect(await second.child.exited).toBe(0);
  job.type('');
  await job.waitFor(/status 0, sum 128/);
});

test('a remote program is reached by its address, or started by a command and restarted', async () => {
  const command = launchOf('fill', 1, 32);
  const editor = new Editor();
  const configure = () => editor.setBreakpoints(FILE, ['fill', { condition: 'half > 10' }]);
  await editor.start('launch', { program: command[0], serverCommand: [SERVER, '-', ...command] }, configure);
  expect((await editor.stop()).name).toContain('thread(21,0,0)');
  await editor.request('restart');
  expect((await editor.stop()).name).toContain('thread(21,0,0)');
  const { port } = await serve(command);
  const monitorCommands = ['break-on-launch on'];
  const second = await new Editor().start('attach', {
    program: command[0],
    remote: `localhost:${port}`,
    monitorCommands,
  });
  expect(await second.stop()).toMatchObject({ reason: 'kernel launch' });
});

test('a dump shows its fault, and its other lanes', async () => {
  const cubin = new Cubin('sm90-debug');
  const warp = { pc: cubin.find('leaf', 'load')[0], calls: cubin.leafCalls };
  const dump = writeDump(join(scratchDirectory(), 'a "dump"'), [
    { cubin, blocks: [[warp, { ...warp, exception: 14 }]] },
  ]);
  const editor = await new Editor().start('launch', { dump });
  const stop = await editor.stop();
  expect(stop).toMatchObject({ reason: 'exception', description: expect.stringContaining('Device fault') });
  expect(stop.frames.map(({ name }) => name).join()).toMatch(/^inlined.*,leaf.*,nested/);
  await editor.request('accel/focus', { lane: 'thread 5' });
  expect((await editor.stop()).name).toContain('thread(5,0,0)');
});

test('leaving kills a launched program', async () => {
  const editor = await new Editor().launch(launchOf('spin', 1, 32));
  const pid = (await editor.event('process')).body.systemProcessId;
  await editor.request('disconnect');
  expect(await editor.child.exited).toBe(0);
  expect(existsSync(`/proc/${pid}/exe`)).toBe(false);
});

test.each([
  [{ dump: '/bin/true' }, 'Cannot open /bin/true'],
  [{ pid: 'x' }, 'must be a process id'],
  [{ remote: 'a b' }, 'must be HOST:PORT'],
  [{ pid: 1, dump: 'x' }, 'only one of'],
  [{ serverCommand: ['/no/such'] }, 'cannot run /no/such'],
])('refuses %j', (configuration, words) => expect(new Editor().start('attach', configuration)).rejects.toThrow(words));
