// What has been made of the latest images, by their contents. Programs load one image many times: once for each device,
// or again after an unload. Older images give up their debug information, and read it again if a lane stops in them.
import { CodeObject, type Image } from '../../../debuginfo/code-object';
import type { Conventions } from '../../../plugins/api';

const MAX_IMAGES = 32;
/** In memory, debug information takes some tens of times its size in the image. */
const MAX_WEIGHT = 2 << 20;

export interface CachedImage {
  readonly code: CodeObject;
  readonly conventions: Conventions;
}

/** The latest comes last. */
const recent: CachedImage[] = [];

export function cachedImage(image: Image, conventions: Conventions): CachedImage {
  const isSame = ({ source }: CodeObject): boolean =>
    Buffer.isBuffer(source) && Buffer.isBuffer(image) && source.equals(image);
  const at = recent.findIndex((each) => each.conventions === conventions && isSame(each.code));
  const [found = { conventions, code: new CodeObject(image, conventions.completeUnits?.bind(conventions)) }] =
    at < 0 ? [] : recent.splice(at, 1);
  const weight = (): number => recent.reduce((sum, { code }) => sum + code.weight, found.code.weight);
  while (recent.length >= MAX_IMAGES || (recent.length > 0 && weight() > MAX_WEIGHT)) recent.shift()?.code.release();
  recent.push(found);
  return found;
}

export function releaseIfOld(image: CachedImage): void {
  if (!recent.includes(image)) image.code.release();
}
