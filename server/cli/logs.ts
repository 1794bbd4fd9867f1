import { openSync } from 'node:fs';
import { encodeOsText } from '../../bytes/os-text';
import { now } from '../../native/clock';
import { hexByte } from '../../protocol/encoding';
import { waitLog } from '../host/ptrace';
import type { PacketLog } from '../session/connection';
import { STDERR, say } from '../target/console';
import { TargetError } from '../target/errors';
import type { MonitorCommand } from '../target/target';

const MAX_LOGGED = 2000;
const SWITCH = new Map(Object.entries({ 0: false, off: false, 1: true, on: true }));

/** The packet log and the log of the kernel's events. */
export class Logs {
  readonly packets: PacketLog = {};
  readonly command: MonitorCommand = {
    name: 'set',
    usage: 'remote-debug 0|1 | debug 0|1 | debug-format all|none',
    summary: "Log packets, log the kernel's events, or give those logs times",
    run: (words) => this.set(words),
  };
  private readonly fd: number;
  private hasTimes = true;

  /** With a path, or '' for stderr, packets are logged from the start. */
  constructor(path: string | undefined) {
    this.fd = path ? openSync(encodeOsText(path), 'w', 0o600) : STDERR;
    if (path !== undefined) this.logPackets(true);
  }

  private write(line: string): void {
    say(this.hasTimes ? `${(now() / 1000).toFixed(4)} ${line}` : line, this.fd);
  }

  private logPackets(isOn: boolean): void {
    const write: PacketLog['write'] = (direction, packet) => {
      const shown = packet.slice(0, MAX_LOGGED).replace(/[^ -~]/g, (c) => `\\x${hexByte(c.charCodeAt(0))}`);
      this.write(`${direction} ${shown}${packet.length > MAX_LOGGED ? '...' : ''}`);
    };
    this.packets.write = isOn ? write : undefined;
  }

  private set([name, value = '', extra]: readonly string[]): string {
    const isOn =
      name === 'debug-format'
        ? new Map([
            ['all', true],
            ['none', false],
          ]).get(value)
        : SWITCH.get(value);
    const state = isOn ? 'enabled' : 'disabled';
    switch (isOn === undefined || extra ? undefined : name) {
      case 'remote-debug':
        this.logPackets(isOn === true);
        return `Protocol debug output ${state}.\n`;
      case 'debug':
        waitLog.write = isOn ? (line) => this.write(line) : undefined;
        return `Debug output ${state}.\n`;
      case 'debug-format':
        this.hasTimes = isOn === true;
        return `All extra debug format options ${state}.\n`;
      default:
        throw new TargetError('refused', `usage: set ${this.command.usage}`);
    }
  }
}
