/** A file that is damaged, or that uses something we do not read. */
export class FormatError extends Error {}

/** What is damaged or missing costs only itself. */
export function unlessDamaged<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (error instanceof FormatError) return undefined;
    throw error;
  }
}
