import { closeSync, openSync } from 'node:fs';
import { encodeOsText } from '../../bytes/os-text';
import { now } from '../../native/clock';
import { hexByte } from '../../protocol/encoding';
import { waitLog } from '../host/ptrace';
import type { PacketLog } from '../session/connection';
import { STDERR, say } from '../target/console';
import { errnoOf, messageOf, TargetError } from '../target/errors';
import type { MonitorCommand } from '../target/target';

const MAX_LOGGED = 2000;
const SWITCH = new Map(Object.entries({ 0: false, off: false, 1: true, on: true }));
/** gdbserver's names. The event loop is Node's, and logs nothing. */
const COMPONENTS = ['all', 'threads', 'remote', 'event-loop'];
/** Whether each gives lines their times. */
const FORMATS = new Map(Object.entries({ all: true, timestamp: true, none: false }));

export interface LogSettings {
  readonly file?: string;
  /** Each is switched on, or with a `-` before it off. */
  readonly components: readonly string[];
  readonly format?: string;
}

const refusal = (message: string): TargetError => new TargetError('refused', message);

/** The packet log and the log of the kernel's events. */
export class Logs {
  readonly packets: PacketLog = {};
  readonly command: MonitorCommand = {
    name: 'set',
    usage: 'debug [remote|threads|all] on|off | debug-format timestamp|none | debug-file [FILE]',
    summary: "Log packets or the kernel's events, give those logs times, or send them to a file",
    run: (words) => `${this.set(words)}\n`,
  };
  private fd = STDERR;
  private hasTimes = true;

  constructor({ file, components, format }: LogSettings) {
    for (const each of components) this.switch(each.replace(/^[-+]/, ''), !each.startsWith('-'));
    if (format !== undefined) this.setFormat(format);
    this.setFile(file);
  }

  private write(line: string): void {
    say(this.hasTimes ? `${(now() / 1000).toFixed(4)} ${line}` : line, this.fd);
  }

  private readonly writePacket: PacketLog['write'] = (direction, packet) => {
    const shown = packet.slice(0, MAX_LOGGED).replace(/[^ -~]/g, (c) => `\\x${hexByte(c.charCodeAt(0))}`);
    this.write(`${direction} ${shown}${packet.length > MAX_LOGGED ? '...' : ''}`);
  };

  private switch(component: string, isOn: boolean): void {
    if (!COMPONENTS.includes(component)) {
      throw refusal(`unknown debug option '${component}'; there are ${COMPONENTS.join(', ')}`);
    }
    if (component === 'all' || component === 'remote') this.packets.write = isOn ? this.writePacket : undefined;
    if (component === 'all' || component === 'threads') waitLog.write = isOn ? (line) => this.write(line) : undefined;
  }

  private setFormat(list: string): void {
    const formats = list.split(',').filter(Boolean);
    const unknown = formats.find((format) => !FORMATS.has(format));
    if (unknown) throw refusal(`Unknown debug-format argument: "${unknown}"`);
    this.hasTimes = FORMATS.get(formats.at(-1) ?? 'none') === true;
  }

  private setFile(path: string | undefined): void {
    try {
      const fd = path ? openSync(encodeOsText(path), 'w', 0o600) : STDERR;
      if (this.fd !== STDERR) closeSync(this.fd);
      this.fd = fd;
    } catch (error) {
      throw errnoOf(error) ? refusal(`Cannot open ${path} for writing: ${messageOf(error)}`) : error;
    }
  }

  /** The answers are those that scripts for gdbserver wait for. */
  private set([name, ...words]: readonly string[]): string {
    if (name === 'debug-file') {
      this.setFile(words.join(' '));
      return `Debug output goes to ${words.join(' ') || 'stderr'}.`;
    }
    const [first = '', second] = words;
    if (name === 'debug-format' && words.length === 1) {
      this.setFormat(first);
      if (first === 'timestamp') return 'Timestamps will be added to debug output.';
      return `All extra debug format options ${this.hasTimes ? 'enabled' : 'disabled'}.`;
    }
    const isOn = SWITCH.get(second ?? first);
    const state = isOn ? 'enabled' : 'disabled';
    if (isOn !== undefined && name === 'debug' && words.length === 2) {
      this.switch(first, isOn);
      return `Debug output for '${first}' ${state}.`;
    }
    if (isOn !== undefined && name === 'debug' && words.length === 1) {
      this.switch(isOn ? 'threads' : 'all', isOn);
      // The digits are gdbserver 13's, and the words came with other answers.
      return /\d/.test(first) ? `Debug output ${state}.` : `${isOn ? 'General' : 'All'} debug output ${state}.`;
    }
    if (isOn !== undefined && name === 'remote-debug' && words.length === 1) {
      this.switch('remote', isOn);
      return `Protocol debug output ${state}.`;
    }
    throw refusal(`usage: set ${this.command.usage}`);
  }
}
