import { run } from '../support/child';
import { connectGdb } from '../support/command-client';
import { SERVER } from '../support/paths';
import { placeOf } from '../support/programs';
import { rocmWithVersion } from './newer-library';
import { amdLaunch, LIBRARY_ENVIRONMENT, simulate, withDbgapi } from './support';

withDbgapi('through a shim in front of 0.77', () => {
  test.each([78, 79, 80, 81])('amd-dbgapi 0.%d reads and writes memory, and converts pointers', async (minor) => {
    const command = amdLaunch('gfx942', 'exchange', 1, 8);
    const rocm = rocmWithVersion(minor);
    const doctor = await run([SERVER, 'doctor'], { env: { ...LIBRARY_ENVIRONMENT, ...rocm } });
    expect(doctor.output).toContain(`amd-dbgapi 0.${minor}.0`);
    const server = await (await simulate('gfx942', rocm)).serve(':0', ...command);
    const gdb = await connectGdb(server.port, command[0]);
    await gdb.transcript(`
      (gdb) tbreak ${placeOf('kernels.c', 'after')} if id == 4
      (gdb) continue
      (gdb) print {*own, *mine}
      = {4, 104}
      (gdb) print *(own = mine + 1)
      (gdb) print *own
      = 105
      (gdb) continue
      exited normally`);
    expect(server.output.all).not.toContain('plugin amd');
  });
});
