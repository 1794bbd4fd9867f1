// Which words of a lane's memory are pointers, by the types of its variables and of what those point to.
import { AT, TAG } from '../../../debuginfo/dwarf/constants';
import { type Location, offsetBy, toWord } from '../../../debuginfo/dwarf/location';
import { attribute, type Entry } from '../../../debuginfo/dwarf/model';
import { elementCount, isPointer, memberOffset, sizeOf, typeOf } from '../../../debuginfo/dwarf/types';
import type { Frame } from '../../../debuginfo/dwarf/unwind';
import type { SpaceAddress } from '../../../plugins/api';
import { type Lane, unlessMissing } from './lane';
import { locate, variablesAt } from './variables';

/** More than a block's shared memory can hold. */
const MAX_POINTERS = 1 << 15;

interface Pointer {
  readonly offset: number;
  readonly type: Entry;
}

const byType = new WeakMap<Entry, readonly Pointer[]>();
const byLane = new WeakMap<Lane, ReadonlySet<string>>();
const keyOf = ({ space, address }: SpaceAddress): string => `${space} ${address}`;

function shifted(pointers: readonly Pointer[], by: number | undefined): Pointer[] {
  return by === undefined ? [] : pointers.map(({ offset, type }) => ({ offset: offset + by, type }));
}

/** Without a union's, which may be holding a number. */
function pointersIn(type: Entry | undefined): readonly Pointer[] {
  if (!type || type.tag === TAG.unionType) return [];
  if (isPointer(type)) return [{ offset: 0, type }];
  let pointers = byType.get(type);
  if (pointers) return pointers;
  // Damaged debug information may have a type contain itself.
  byType.set(type, []);
  if (type.tag === TAG.arrayType) {
    const [inner, size] = [pointersIn(typeOf(type)), sizeOf(typeOf(type))];
    const length = inner.length && Math.min(elementCount(type), MAX_POINTERS / inner.length);
    pointers = Array.from({ length }, (_, i) => shifted(inner, i * size)).flat();
  } else {
    const members = type.children.filter(({ tag }) => tag === TAG.member || tag === TAG.inheritance);
    pointers = members.flatMap((member) => shifted(pointersIn(typeOf(member)), memberOffset(member, type)));
  }
  byType.set(type, pointers);
  return pointers;
}

function findPointers(lane: Lane): Set<string> {
  const { spaces, modules, device } = lane.model;
  const found = new Set<string>();
  const objects: { frame: Frame; type: Entry | undefined; place: () => Location }[] = [];
  for (const frame of lane.frames()) {
    const module = modules.at(frame.lookupPc);
    if (!module) continue;
    for (const { entry, expression } of variablesAt(frame.lookupPc, module))
      objects.push({ frame, type: typeOf(entry), place: () => frame.resolve(locate(expression, frame, module)) });
  }
  // The list grows as pointers are followed. Global memory is the same for all lanes, and is not searched.
  for (const { frame, type, place } of objects) {
    const start = pointersIn(type).length > 0 ? unlessMissing(place) : undefined;
    for (const pointer of start ? pointersIn(type) : []) {
      const at = offsetBy(start as Location, BigInt(pointer.offset));
      const stored = at.kind === 'memory' ? spaces.privateAddress(at.address, at.space) : undefined;
      if (at.kind === 'memory' && (!stored || found.has(keyOf(stored)))) continue;
      const addressClass = attribute(pointer.type, AT.addressClass, 'constant');
      if (addressClass !== undefined && (device.conventions.pointerSize?.(addressClass) ?? 8) < 8) continue;
      if (stored) found.add(keyOf(stored));
      const target = (): Location => ({ kind: 'memory', address: toWord(frame.read(at, 8)) });
      objects.push({ frame, type: typeOf(pointer.type), place: target });
    }
  }
  return found;
}

export function holdsPointer(lane: Lane, at: SpaceAddress): boolean {
  if (!byLane.has(lane)) byLane.set(lane, unlessMissing(() => findPointers(lane)) ?? new Set());
  return byLane.get(lane)?.has(keyOf(at)) === true;
}
