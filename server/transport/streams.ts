// The transports that have one peer and no listener.

import { once } from 'node:events';
import { closeSync, constants, fstatSync, openSync, readSync } from 'node:fs';
import { connect, Socket } from 'node:net';
import { Duplex } from 'node:stream';
import { ReadStream } from 'node:tty';
import { native } from '../../native/host-addon';
import { errnoOf } from '../target/errors';
import { type Address, isAbstract } from './address';
import { tune } from './listener';

/** Opening a port discards its input, where a client that started first has left its first packet. */
function readWaitingBytes(path: string): Buffer {
  const fd = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK | constants.O_NOCTTY);
  const bytes = Buffer.alloc(4096);
  try {
    return bytes.subarray(0, readSync(fd, bytes));
  } catch (error) {
    if (errnoOf(error) === 'EAGAIN') return Buffer.alloc(0);
    throw error;
  } finally {
    closeSync(fd);
  }
}

async function openSerial(path: string, baudRate: number): Promise<Duplex> {
  // Loaded only here: they would add a third to every start.
  const [{ SerialPortStream }, { autoDetect }] = await Promise.all([
    import('@serialport/stream'),
    import('@serialport/bindings-cpp'),
  ]);
  const early = readWaitingBytes(path);
  const port = new SerialPortStream({ path, baudRate, binding: autoDetect(), lock: false });
  await once(port, 'open');
  // The library has set the line up. Its own reads and writes each go through the thread pool, which is slow.
  const line = new ReadStream(port.port?.fd ?? -1, { writable: true });
  line.unshift(early);
  return line;
}

/** A socket address is dialled, for `--reverse-connect`. */
export async function openStream(address: Address): Promise<Duplex> {
  switch (address.kind) {
    case 'stdio': {
      // gdb gives a pipe command one socket for both directions.
      const [input, output] = [fstatSync(0), fstatSync(1)];
      if (input.isSocket() && input.ino === output.ino) return new Socket({ fd: 0 });
      const stream = new Duplex({
        read() {},
        // Straight through, since the session reuses its buffers once a write is done.
        write: (chunk: Buffer, _, done) => void process.stdout.write(chunk, done),
      });
      process.stdin.on('data', (chunk) => stream.push(chunk)).on('end', () => stream.push(null));
      for (const side of [process.stdin, process.stdout]) side.on('error', () => stream.destroy());
      return stream;
    }
    case 'descriptor':
      return tune(new Socket({ fd: address.fd }));
    case 'serial':
      return openSerial(address.path, address.baudRate);
    default: {
      if (isAbstract(address)) return new Socket({ fd: native.openAbstractSocket(address.path, true) });
      const socket = connect(address);
      await once(socket, 'connect');
      return tune(socket);
    }
  }
}
