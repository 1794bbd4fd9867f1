// A client at the level of packets. It shares no code with the server.
import { once } from 'node:events';
import { connect, type Socket } from 'node:net';
import { afterTest, Output } from './child';

export const GDB_FEATURES = 'multiprocess+;swbreak+;qRelocInsn+;vContSupported+;no-resumed+;xmlRegisters=i386';
export const LLDB_FEATURES = 'xmlRegisters=i386,arm,mips,arc;multiprocess+;swbreak+;hwbreak+';

export const toHex = (text: string) => Buffer.from(text).toString('hex');
export const fromHex = (digits: string) => Buffer.from(digits, 'hex').toString();
export const littleEndian = (digits: string) => BigInt(`0x${Buffer.from(digits, 'hex').reverse().toString('hex')}`);
const flip = (character: string) => String.fromCharCode(character.charCodeAt(0) ^ 0x20);
export const unescaped = (payload: string) => payload.replace(/\}(.)/gs, (_, character) => flip(character));

export function frame(payload: string): string {
  const sum = Buffer.from(payload, 'latin1').reduce((total, byte) => total + byte, 0);
  return `$${payload}#${(sum % 256).toString(16).padStart(2, '0')}`;
}

export class RawClient {
  readonly input = new Output('the connection');
  /** The text of the `O` packets so far. */
  console = '';

  constructor(readonly socket: Socket) {
    socket.setEncoding('latin1').setNoDelay();
    socket
      .on('data', (text) => this.input.append(text))
      .on('close', () => this.input.end())
      .on('error', () => {});
    afterTest(() => socket.destroy());
  }

  static async open(port: number): Promise<RawClient> {
    const client = new RawClient(connect(port, '127.0.0.1'));
    await once(client.socket, 'connect');
    return client;
  }

  static async connect(port: number, features = GDB_FEATURES): Promise<RawClient> {
    const client = await RawClient.open(port);
    await client.ask('QStartNoAckMode');
    await client.ask(`qSupported:${features}`);
    if (features === LLDB_FEATURES) await client.ask('QEnableErrorStrings');
    return client;
  }

  write(bytes: string): void {
    this.socket.write(bytes, 'latin1');
  }

  send(payload: string): void {
    this.write(frame(payload));
  }

  async reply(): Promise<string> {
    for (;;) {
      const [whole, payload] = await this.input.waitFor(/\$([^#]*)#../);
      if (whole !== frame(payload)) throw new Error(`bad checksum in ${whole}`);
      if (!/^O([0-9a-f]{2})+$/.test(payload)) return payload;
      this.console += fromHex(payload.slice(1));
    }
  }

  ask(payload: string): Promise<string> {
    this.send(payload);
    return this.reply();
  }

  /** Integers beyond 2^53 come back as strings of digits. */
  async askJson(name: string, body?: string) {
    const reply = await this.ask(
      body === undefined ? name : `${name}:${body.replace(/[#$}*]/g, (c) => `}${flip(c)}`)}`,
    );
    return JSON.parse(unescaped(reply).replace(/:(\d{16,})/g, ':"$1"'));
  }

  async monitor(command: string): Promise<string> {
    this.console = '';
    await this.ask(`qRcmd,${toHex(command)}`);
    return this.console;
  }

  async close(): Promise<void> {
    this.socket.end();
    await once(this.socket, 'close');
  }
}

/** The `key:value;` pairs of a stop reply. */
export function stopFields(reply: string): Record<string, string> {
  return Object.fromEntries(
    Array.from(reply.slice(3).matchAll(/([^:;]+):([^;]*);/g), ([, key, value]) => [key, value]),
  );
}

/** The words of an error, after `QEnableErrorStrings`. */
export const errorText = (reply: string) => fromHex(/^E[0-9a-f]{2};(.*)/.exec(reply)?.[1] ?? '');
