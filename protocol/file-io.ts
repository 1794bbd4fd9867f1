// The protocol's own numbering of open flags and errors, and its `struct stat`.

const OPEN_FLAGS = { O_WRONLY: 0x1, O_RDWR: 0x2, O_APPEND: 0x8, O_CREAT: 0x200, O_TRUNC: 0x400, O_EXCL: 0x800 };

const ERRORS: Readonly<Record<string, number>> = {
  EPERM: 1,
  ENOENT: 2,
  EINTR: 4,
  EBADF: 9,
  EACCES: 13,
  EFAULT: 14,
  EBUSY: 16,
  EEXIST: 17,
  ENODEV: 19,
  ENOTDIR: 20,
  EISDIR: 21,
  EINVAL: 22,
  ENFILE: 23,
  EMFILE: 24,
  EFBIG: 27,
  ENOSPC: 28,
  ESPIPE: 29,
  EROFS: 30,
  ENAMETOOLONG: 91,
};
const UNKNOWN_ERROR = 9999;

export function openFlagNames(flags: number): (keyof typeof OPEN_FLAGS)[] {
  return (Object.keys(OPEN_FLAGS) as (keyof typeof OPEN_FLAGS)[]).filter((name) => flags & OPEN_FLAGS[name]);
}

export function fileErrorNumber(code: string): number {
  return ERRORS[code] ?? UNKNOWN_ERROR;
}

const STAT_FIELDS = [
  ['dev', 4],
  ['ino', 4],
  ['mode', 4],
  ['nlink', 4],
  ['uid', 4],
  ['gid', 4],
  ['rdev', 4],
  ['size', 8],
  ['blksize', 8],
  ['blocks', 8],
  ['atimeMs', 4],
  ['mtimeMs', 4],
  ['ctimeMs', 4],
] as const;

export type FileStatus = Readonly<Record<(typeof STAT_FIELDS)[number][0], bigint>>;

/** The protocol knows regular files, directories and character devices, and no bits above the permissions. */
const KNOWN_TYPES = [0o100000n, 0o40000n, 0o20000n];

export function encodeFileStatus(own: FileStatus): Buffer {
  const type = own.mode & 0o170000n;
  const status = { ...own, mode: (KNOWN_TYPES.includes(type) ? type : 0n) | (own.mode & 0o777n) };
  const fields = STAT_FIELDS.map(([name, size]) => {
    const word = Buffer.alloc(8);
    word.writeBigUInt64BE(BigInt.asUintN(64, name.endsWith('Ms') ? status[name] / 1000n : status[name]));
    return word.subarray(8 - size);
  });
  return Buffer.concat(fields);
}
