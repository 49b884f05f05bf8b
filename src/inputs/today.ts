// The date that a compiler gives for `__DATE__`. A result that holds it is right until the local midnight.
import type { Environment } from '../base/files.ts';

const UTC = /^:?(Etc\/)?(UTC|GMT)0?$/;

/** As in `Jan  1 2027`. */
export function spelledDate(time: number): string {
  const [, day, month, year] = new Date(time).toUTCString().split(' ');
  return `${month} ${day?.replace(/^0/, ' ')} ${year}`;
}

/**
 * The date and the zone's offset, so that a day which has ended is the present one nowhere. Undefined unless the zone is
 * UTC or the system's: Node and the C library read other values of `TZ` differently.
 */
export function todayIn({ TZ }: Environment, now = Date.now()): string | undefined {
  const isSystems = TZ === undefined && process.env.TZ === undefined;
  if (!isSystems && !UTC.test(TZ ?? '')) return undefined;
  const minutesBehind = isSystems ? new Date(now).getTimezoneOffset() : 0;
  return `${spelledDate(now - minutesBehind * 60_000)}, ${minutesBehind}`;
}
