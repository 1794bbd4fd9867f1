// The second connection gives as much power as the first, so the same rules hold for it.
import { once } from 'node:events';
import { run } from '../support/child';
import { connectGdb, gdbOn } from '../support/command-client';
import { launchOf } from '../support/programs';
import { frame, RawClient } from '../support/raw-client';
import { asRoot } from '../support/requires';

asRoot('another user and an HTTP request are refused, and the owner then gets the device', async () => {
  const command = launchOf('fill', 1, 32);
  const { gdb, server } = await gdbOn(command, '--device-view', 'separate');
  await gdb.transcript('(gdb) continue\n is ready');

  const asNobody = ['setpriv', '--reuid=nobody', '--regid=nogroup', '--clear-groups'];
  await run([...asNobody, 'gdb', '-nx', '-batch', '-ex', `target remote :${server.port}`], { cwd: '/' });
  await server.waitFor(/--allow-user 65534 would admit it/);

  const page = await RawClient.open(server.port);
  page.write(`POST / HTTP/1.1\r\n\r\n${frame('k')}`);
  await once(page.socket, 'close');
  expect(page.input.all).toBe('');

  await (await connectGdb(server.port, command[0])).transcript('(gdb) info threads\n Mock accelerator');
});
