// The pragmas in force at a point of a translation unit, as digests. A push and its pop leave no trace,
// so the state at a header is the same whichever well-behaved headers came before it.
import { digestOf } from '../../base/digest.ts';

type Family = 'diagnostics' | 'nvidia' | 'visibility' | 'pack' | 'options' | 'other';

const FAMILIES: [Family, RegExp][] = [
  ['diagnostics', /^(GCC|clang) diagnostic\b/],
  ['nvidia', /^(nv_)?diag(nostic\b|_)/],
  ['visibility', /^GCC visibility\b/],
  ['pack', /^pack\b/],
  ['options', /^GCC ((push|pop|reset)_options|target|optimize)\b/],
];
const ONLY_FOR_WHAT_FOLLOWS =
  /^((no)?unroll|GCC (unroll|ivdep)|clang loop|nv_exec_check_disable|hd_warning_disable|nv_abi)\b/;
const PUSH = /^(\w+ )?\w+ ?\(? ?push\b|^GCC push_options/;
const BARE_PUSH = /push(_options| ?\))?$/;
const POP = /^((\w+ )?\w+ ?\(? ?pop ?\)?|GCC pop_options)$/;

export interface Pragmas {
  all: string;
  /** Of those that change a type: its layout or its visibility. */
  ofTypes: string;
}

export class PragmaState {
  inForce: Pragmas = { all: '', ofTypes: '' };
  readonly #values = new Map<Family, string>();
  readonly #saved = new Map<Family, string[]>();

  /** False if the directive may apply to the declaration that follows it, and so belongs to that. */
  apply(directive: string): boolean {
    const pragma = directive
      .replace(/^#\s*pragma\s+/, '')
      .replace(/\s+/g, ' ')
      .trim();
    if (ONLY_FOR_WHAT_FOLLOWS.test(pragma)) return false;
    const [family = 'other'] = FAMILIES.find(([, pattern]) => pattern.test(pragma)) ?? [];
    const value = this.#values.get(family) ?? '';
    const saved = this.#saved.get(family) ?? [];
    this.#saved.set(family, saved);
    const pushes = family !== 'other' && PUSH.test(pragma);
    if (pushes) saved.push(value);
    if (POP.test(pragma) && saved.length > 0) this.#values.set(family, saved.pop() ?? '');
    else if (!pushes || !BARE_PUSH.test(pragma)) this.#values.set(family, digestOf(value + pragma));
    const valuesOf = (families: Family[]): string => families.map((one) => this.#values.get(one) ?? '').join('');
    const ofTypes = valuesOf(['visibility', 'pack']);
    this.inForce = { ofTypes, all: ofTypes + valuesOf(['diagnostics', 'nvidia', 'options', 'other']) };
    return family !== 'other';
  }
}
