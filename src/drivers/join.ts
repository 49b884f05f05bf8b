// The messages and the cost of several steps, as those of one.
import type { ByteString } from '../base/roots.ts';
import type { Messages, PlainCost } from '../engine/types.ts';

export function joinCosts(parts: readonly PlainCost[]): PlainCost {
  return { cpuMs: parts.reduce((sum, { cpuMs }) => sum + cpuMs, 0), reused: parts.some(({ reused }) => reused) };
}

export function joinMessages(parts: readonly Messages[]): Messages {
  const join = (stream: keyof Messages): ByteString => parts.map((part) => part[stream]).join('') as ByteString;
  return { stdout: join('stdout'), stderr: join('stderr') };
}
