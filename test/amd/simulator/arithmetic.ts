// What the arithmetic instructions compute, by their names without `s_` or `v_`. Results are cut to their registers.

const { asIntN, asUintN } = BigInt;
const view = new DataView(new ArrayBuffer(8));

/** How each type's bits are read. */
export const TYPES = {
  b32: (bits) => asUintN(32, bits),
  u32: (bits) => asUintN(32, bits),
  i32: (bits) => asIntN(32, bits),
  b64: (bits) => asUintN(64, bits),
  u64: (bits) => asUintN(64, bits),
  i64: (bits) => asIntN(64, bits),
  f32(bits) {
    view.setUint32(0, Number(asUintN(32, bits)));
    return view.getFloat32(0);
  },
  f64(bits) {
    view.setBigUint64(0, bits);
    return view.getFloat64(0);
  },
};

export function bitsOf(type: string, value: number | bigint): bigint {
  if (type[0] !== 'f') return typeof value === 'bigint' ? value : BigInt(Math.trunc(value) || 0);
  if (type === 'f32') view.setFloat32(0, Number(value));
  else view.setFloat64(0, Number(value));
  return type === 'f32' ? BigInt(view.getUint32(0)) : view.getBigUint64(0);
}

export const COMPARISONS = {
  eq: (a, b) => a === b,
  ne: (a, b) => a !== b,
  lg: (a, b) => a < b || a > b,
  lt: (a, b) => a < b,
  le: (a, b) => a <= b,
  gt: (a, b) => a > b,
  ge: (a, b) => a >= b,
};

/** `shift` masks a count as the type's width demands. */
export const operations = (shift: (count: bigint) => bigint) => ({
  mov: (a) => a,
  accvgpr_read: (a) => a,
  accvgpr_write: (a) => a,
  not: (a) => ~a,
  and: (a, b) => a & b,
  andn2: (a, b) => a & ~b,
  or: (a, b) => a | b,
  or3: (a, b, c) => a | b | c,
  xor: (a, b) => a ^ b,
  add: (a, b) => a + b,
  add3: (a, b, c) => a + b + c,
  sub: (a, b) => a - b,
  subrev: (a, b) => b - a,
  mul: (a, b) => a * b,
  rcp: (a) => 1 / a,
  mul_lo: (a, b) => a * b,
  mul_hi: (a, b) => (a * b) >> 32n,
  lshl: (a, b) => a << shift(b),
  lshr: (a, b) => a >> shift(b),
  ashr: (a, b) => a >> shift(b),
  lshlrev: (a, b) => b << shift(a),
  lshrrev: (a, b) => b >> shift(a),
  ashrrev: (a, b) => b >> shift(a),
  lshl_add: (a, b, c) => (a << shift(b)) + c,
  lshl_or: (a, b, c) => (a << shift(b)) | c,
  add_lshl: (a, b, c) => (a + b) << shift(c),
  bfe: (a, b, c) => (a >> shift(b)) & ((1n << shift(c)) - 1n),
});
