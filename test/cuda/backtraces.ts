// Reads what gdb and cuda-gdb print for `backtrace full`.
export interface Frame {
  place: string;
  values: Record<string, string>;
}

/** Clients print the same double with different digits, and pointers with different padding. */
export const canonical = (text: string) =>
  /optimized out|available|error reading/.test(text)
    ? 'none'
    : (text.replace(/\[\d+\]/g, '').match(/0x[0-9a-f]+|-?\d[\d.e+-]*/g) ?? [])
        .map((number) => (/^0x|^-?\d+$/.test(number) ? BigInt(number) : Number(number)))
        .join();

/** From `backtrace full`, one list of frames for each. */
export function gdbBacktraces(output: string): Frame[][] {
  return output
    .split('@@\n')
    .slice(1)
    .map((part) =>
      part
        .split(/^#\d+ +/m)
        .slice(1)
        .map((text) => {
          const [, name, args, line] = /^(?:0x\w+ in )?(\w+)(?:<<<.*?>>>)? \((.*)\) at \S+:(\d+)/.exec(text);
          const variables = [...args.matchAll(/(\w+)=([^,]+)/g), ...text.matchAll(/^ {8}(\w+) = (.*)/gm)];
          return {
            place: `${name}:${line}`,
            values: Object.fromEntries(variables.map(([, key, value]) => [key, canonical(value)])),
          };
        }),
    );
}
