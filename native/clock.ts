/** Milliseconds since the start. The first use of `performance` would load several of Node's modules. */
export function now(): number {
  return 1000 * process.uptime();
}
