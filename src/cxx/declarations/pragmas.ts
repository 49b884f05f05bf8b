// The pragmas in force at a point of a translation unit, as digests. A push and its pop leave no trace,
// so the state at a header is the same whichever well-behaved headers came before it.
import { digestOf } from '../../base/digest.ts';

const FAMILIES = {
  diagnostics: /^(GCC|clang) diagnostic\b/,
  nvidia: /^(nv_)?diag(nostic\b|_)/,
  visibility: /^GCC visibility\b/,
  pack: /^pack\b/,
  options: /^GCC ((push|pop|reset)_options|target|optimize)\b/,
  hostDevice: /^clang force_cuda_host_device\b/,
  other: /^/,
};
type Family = keyof typeof FAMILIES;
const NAMES = Object.keys(FAMILIES) as Family[];

/** For each family, its present value and then those that were pushed. */
export type Pragmas = Readonly<Partial<Record<Family, readonly string[]>>>;

const MAX_PUSHED = 32;
const ONLY_FOR_WHAT_FOLLOWS =
  /^((no)?unroll|GCC (unroll|ivdep)|clang loop|nv_exec_check_disable|hd_warning_disable|nv_abi)\b/;
const PUSH = /^(\w+ )?\w+ ?\(? ?push\b|^GCC push_options|_device begin$/;
const BARE_PUSH = /push(_options| ?\))?$/;
const POP = /^((\w+ )?\w+ ?\(? ?pop ?\)?|GCC pop_options|clang force_cuda_host_device end)$/;

const valuesOf = (pragmas: Pragmas, families: readonly Family[]): string =>
  families.map((one) => pragmas[one]?.[0] ?? '').join();

export const allOf = (pragmas: Pragmas): string => valuesOf(pragmas, NAMES);

/** Those that change a type: its layout or its visibility. */
export const ofTypes = (pragmas: Pragmas): string => valuesOf(pragmas, ['visibility', 'pack']);

/** `attaches` is true if the directive may apply to the declaration that follows it, and so belongs to that. */
export function afterDirective(before: Pragmas, directive: string): { pragmas: Pragmas; attaches: boolean } {
  const pragma = directive
    .replace(/^#\s*pragma\s+/, '')
    .replace(/\s+/g, ' ')
    .trim();
  if (ONLY_FOR_WHAT_FOLLOWS.test(pragma)) return { pragmas: before, attaches: true };
  const family = NAMES.find((name) => FAMILIES[name].test(pragma)) ?? 'other';
  const [value = '', ...pushed] = before[family] ?? [];
  const pushes = family !== 'other' && pushed.length < MAX_PUSHED && PUSH.test(pragma);
  const changed = pushes && BARE_PUSH.test(pragma) ? value : digestOf(value + pragma);
  const values = POP.test(pragma) && pushed.length > 0 ? pushed : [changed, ...(pushes ? [value] : []), ...pushed];
  return { pragmas: { ...before, [family]: values }, attaches: family === 'other' };
}
