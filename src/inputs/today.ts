// The date that a compiler gives for `__DATE__`. A result that holds it is right until the local midnight.
import { spawnSync } from 'node:child_process';
import { type Environment, statOf } from '../base/files.ts';

const UTC = /^:?(Etc\/)?(UTC|GMT)0?$/;

/** As in `Jan  1 2027`. */
export function spelledDate(time: number): string {
  const [, day, month, year] = new Date(time).toUTCString().split(' ');
  return `${month} ${day?.replace(/^0/, ' ')} ${year}`;
}

/** Days begin and offsets change only at multiples of this. */
const QUARTER_HOUR_MS = 900_000;
let asked: { question: string; answer: string | undefined } | undefined;

/**
 * `date` reads the zone's file, as a compiler does. Node goes by the name that the link had when it started, and so misses
 * a later change, and a file that is mounted there in a container.
 */
function inSystemZone(time: number): string | undefined {
  const seconds = (time - (time % QUARTER_HOUR_MS)) / 1000;
  const zone = statOf('/etc/localtime');
  const question = [seconds, zone?.dev, zone?.ino, zone?.ctimeMs].join();
  if (asked?.question === question) return asked.answer;
  const env = { PATH: '/usr/bin:/bin', LC_ALL: 'C' };
  const { status, stdout } = spawnSync('date', ['-d', `@${seconds}`, '+%b %e %Y, %z'], { env, encoding: 'utf8' });
  asked = { question, answer: status === 0 ? stdout.trim() : undefined };
  return asked.answer;
}

/**
 * The date and the zone's offset, so that a day which has ended is the present one nowhere. Undefined unless the zone is
 * UTC or the system's.
 */
export function todayIn({ TZ }: Environment, now = Date.now()): string | undefined {
  if (TZ === undefined) return inSystemZone(now);
  return UTC.test(TZ) ? `${spelledDate(now)}, +0000` : undefined;
}
