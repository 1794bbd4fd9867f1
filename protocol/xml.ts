export type Attributes = Readonly<Record<string, string | number | undefined>>;

const ENTITIES: Readonly<Record<string, string>> = { '<': 'lt', '>': 'gt', '&': 'amp', '"': 'quot', "'": 'apos' };

/** XML 1.0 cannot carry most control characters, even as references; gdb drops a document that has one. */
export function xmlText(text: string): string {
  if (/^[\w ./:+-]*$/.test(text)) return text;
  return text
    .replace(/[^\t\n\r -\ufffd]/g, '?')
    .replace(/[<>&"'\t\n\r]/g, (character) => `&${ENTITIES[character] ?? `#${character.charCodeAt(0)}`};`);
}

/** `content` is markup. */
export function element(name: string, attributes: Attributes, content = ''): string {
  let tag = name;
  for (const key in attributes) {
    const value = attributes[key];
    if (value !== undefined) tag += ` ${key}="${typeof value === 'number' ? value : xmlText(value)}"`;
  }
  return content === '' ? `<${tag}/>` : `<${tag}>${content}</${name}>`;
}
