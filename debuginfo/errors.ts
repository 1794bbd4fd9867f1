/** A file that is damaged, or that uses something we do not read. */
export class FormatError extends Error {}
