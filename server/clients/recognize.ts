import { type ClientProfile, GDB, LLDB } from './profile';

/**
 * The client that makes these offers in `qSupported`; undefined for a home-made one. Neither says its name, but only
 * gdb offers the first two, and only lldb lists `arc` without them.
 */
export function recognizeClient(offers: readonly string[]): ClientProfile | undefined {
  if (offers.includes('qRelocInsn+') || offers.includes('vContSupported+')) return GDB;
  return offers.some((offer) => offer.startsWith('xmlRegisters=') && offer.includes('arc')) ? LLDB : undefined;
}
