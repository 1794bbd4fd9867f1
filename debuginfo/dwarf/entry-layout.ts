// The attributes of one entry of .debug_info: read, or passed over.
import type { ByteReader } from '../byte-reader';
import { AT, FORM, TAG } from './constants';
import { type Encoding, type RawValue, readForm, sizeOfForm } from './unit';
import type { Abbreviation } from './unit-header';

export interface Layout extends Abbreviation {
  readonly hasCode: boolean;
  /** How to get past such an entry: each step is a number of bytes, or else the negative of a form to read. */
  readonly steps: readonly number[];
}

export function layoutOf(abbreviation: Abbreviation, encoding: Encoding): Layout {
  const { tag, attributes } = abbreviation;
  const steps: number[] = [];
  for (const { form } of attributes) {
    const [size, last = -1] = [sizeOfForm(form, encoding), steps.at(-1)];
    if (size !== undefined && last >= 0) steps[steps.length - 1] = last + size;
    else steps.push(size ?? -form);
  }
  const isScope = tag === TAG.subprogram || tag === TAG.inlinedSubroutine;
  const hasCode = isScope && attributes.some(({ name }) => name === AT.lowPc || name === AT.ranges);
  return { ...abbreviation, hasCode, steps };
}

export function skipAttributes(reader: ByteReader, steps: Layout['steps'], encoding: Encoding): void {
  // An iterator costs more than the step, until V8 has optimized this.
  for (let i = 0; i < steps.length; i++) {
    const step = steps[i] as number;
    if (step >= 0) reader.skip(step);
    else if (step === -FORM.string) reader.skipString();
    else if (step === -FORM.block1) reader.skip(reader.u8());
    else if (step === -FORM.expression) reader.skip(reader.uleb());
    else readForm(reader, -step, encoding);
  }
}

export function readAttributes(
  reader: ByteReader,
  { attributes }: Abbreviation,
  encoding: Encoding,
): Map<number, RawValue> {
  const values = new Map<number, RawValue>();
  for (const { name, form, implicit } of attributes)
    values.set(
      name,
      form === FORM.implicitConstant ? { form: FORM.sdata, value: implicit } : readForm(reader, form, encoding),
    );
  return values;
}
