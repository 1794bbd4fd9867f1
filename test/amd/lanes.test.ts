// Expressions across lanes, through the real amd-dbgapi.
import { debugInBatch } from '../support/debug';
import { Editor } from '../support/editor-client';
import { placeOf } from '../support/programs';
import { amdHost, amdKernel, GPUS, onEachGpu, simulate, withDbgapi } from './support';

const KERNELS = '../amd/programs/kernels.c';
const crash = (gpu: string) => [amdHost('launch.c'), amdKernel(gpu, KERNELS), 'crash', '2', '64'];

onEachGpu((gpu) => {
  test('a float condition, and values in registers, local, shared and global memory', async () => {
    const commands = [
      `break ${placeOf(KERNELS, 'crash')} if *mine * 0.5 == 534.5`,
      'run',
      'lanes if mine[-(int)threadIdx.x] == *mine - 5 && (*data)[1 + id] == 3 * id && *&id > 60',
      'lanes *mine - 1000 block',
      'x/2i $pc',
    ];
    const output = await debugInBatch('gdb', crash(gpu), commands, (await simulate(gpu)).serverEnv);
    expect(output).toContain('block(1,0,0) thread(5,0,0)" hit Breakpoint 1');
    expect(output).toMatch(/holds in 1 of \d+ lanes:\n {2}block \(1,0,0\) thread \(5,0,0\)\n/);
    expect(output).toMatch(/least 64, first in block\(1,0,0\) thread\(0,0,0\)/);
    expect(output).toMatch(/=> 0x\w+ <crash\+\d+>:\t[a-z]+_/);
    expect(output).not.toContain('one lane at a time');
  });
});

withDbgapi('the adapter', () => {
  test('finds a lane, and disassembles backwards over instructions of several lengths', async () => {
    const editor = new Editor({ env: (await simulate(GPUS[0])).serverEnv });
    await editor.launch(crash(GPUS[0]), () =>
      editor.setBreakpoints(KERNELS, ['crash', { condition: 'id / 2.0 == 34.5' }]),
    );
    const { name, frames } = await editor.stop();
    expect(name).toBe('block(1,0,0) thread(5,0,0) crash');
    expect((await editor.variables(frames[0].id, 'Wave')).id).toMatch(/^64, 65, /);
    const memoryReference = frames[0].instructionPointerReference;
    const { instructions } = await editor.request('disassemble', {
      memoryReference,
      instructionOffset: -20,
      instructionCount: 21,
    });
    const ends = instructions.map(
      ({ address, instructionBytes }) => BigInt(address) + BigInt(instructionBytes.split(' ').length),
    );
    expect(ends.slice(0, -1)).toEqual(instructions.slice(1).map(({ address }) => BigInt(address)));
    expect(ends[19]).toBe(BigInt(memoryReference));
  });
});
