import { statSync } from 'node:fs';
import { absolutePath } from '../../bytes/paths';

export type Address =
  | { readonly kind: 'tcp'; readonly host: string; readonly port: number }
  /** An abstract socket's path starts with a NUL. */
  | { readonly kind: 'unix'; readonly path: string }
  | { readonly kind: 'stdio' }
  | { readonly kind: 'descriptor'; readonly fd: number }
  | { readonly kind: 'serial'; readonly path: string; readonly baudRate: number };

export const LOOPBACK = '127.0.0.1';
const DEFAULT_BAUD_RATE = 115200;
const MAX_PORT = 65535;

/** Undefined for text that is no address. */
export function parseAddress(text: string): Address | undefined {
  if (text === '-' || text === 'stdio') return { kind: 'stdio' };
  const [, scheme, rest = text] = /^([a-z0-9-]+):\/\/(.*)$/s.exec(text) ?? /^(tcp[46]?):(.*:.*)$/.exec(text) ?? [];
  if (scheme === 'unix' || scheme === 'unix-abstract')
    return { kind: 'unix', path: scheme === 'unix' ? rest : `\0${rest}` };
  if (scheme === 'serial') {
    const [path = '', query] = rest.split('?');
    return { kind: 'serial', path, baudRate: Number(new URLSearchParams(query).get('baud') ?? DEFAULT_BAUD_RATE) };
  }
  const [, bracketed, plain, port] = /^(?:\[(.*)\]:|([^/]*):|)(\d+)$/.exec(rest) ?? [];
  if (port !== undefined) {
    const named = bracketed ?? plain ?? '';
    const loopback = scheme === 'tcp6' ? '::1' : LOOPBACK;
    const host = named === '' || named === 'localhost' ? loopback : named === '*' ? '0.0.0.0' : named;
    return Number(port) > MAX_PORT ? undefined : { kind: 'tcp', host, port: Number(port) };
  }
  if (scheme || text === '' || (text.includes(':') && !text.includes('/'))) return undefined;
  const isDevice = statSync(text, { throwIfNoEntry: false })?.isCharacterDevice();
  return isDevice ? { kind: 'serial', path: text, baudRate: DEFAULT_BAUD_RATE } : { kind: 'unix', path: text };
}

export function isAbstract(address: Address): address is { kind: 'unix'; path: `\0${string}` } {
  return address.kind === 'unix' && address.path.startsWith('\0');
}

export function isLoopback(host: string): boolean {
  return host === '::1' || /^(::ffff:)?127\./.test(host);
}

/** In the form that lldb's `process connect` takes. The host and the port count only for TCP. */
export function dialUrl(address: Address | undefined, host: string, port: number): string {
  if (address && isAbstract(address)) return `unix-abstract-connect://${address.path.slice(1)}`;
  if (address?.kind === 'unix') return `unix-connect://${absolutePath(address.path)}`;
  const plain = host.replace(/^::ffff:(?=\d+\.)/, '');
  return `connect://${plain === LOOPBACK ? 'localhost' : plain.includes(':') ? `[${plain}]` : plain}:${port}`;
}
