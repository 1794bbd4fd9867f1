// The framing of the Debug Adapter Protocol, for the tests and the benchmark.
import type { Readable } from 'node:stream';

export function frameRequest(seq: number, command: string, values: object): string {
  const body = JSON.stringify({ seq, type: 'request', command, arguments: values });
  return `Content-Length: ${Buffer.byteLength(body)}\r\n\r\n${body}`;
}

/** Messages join the returned list as they arrive. */
export function collectMessages<Message>(stream: Readable): Message[] {
  const messages: Message[] = [];
  let input = '';
  // Lengths count bytes.
  stream.setEncoding('latin1').on('data', (text) => {
    input += text;
    for (let header = /: (\d+)\r\n\r\n/.exec(input); header; header = /: (\d+)\r\n\r\n/.exec(input)) {
      const from = header.index + header[0].length;
      const to = from + Number(header[1]);
      if (to > input.length) break;
      messages.push(JSON.parse(Buffer.from(input.slice(from, to), 'latin1').toString()));
      input = input.slice(to);
    }
  });
  return messages;
}
