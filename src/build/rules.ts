// A target's `check` table as release rules.
import { errorMessage } from '../base/errors.ts';
import { parseSize } from '../base/units.ts';
import { validateArchitecture, validateGpu } from '../binary/compatibility.ts';
import type { ReleaseRules } from '../binary/rules.ts';
import { Mistake } from './mistake.ts';
import { keysOf, type Variant } from './variants.ts';

/** `archs` are those that the output must have whatever the table says. */
export function rulesOf(variant: Variant, archs: readonly string[]): ReleaseRules {
  const { check = {}, runpath } = variant.target;
  type List = 'arch' | 'runs_on' | 'forbid_libs' | 'forbid_symbols' | 'allow_libs';
  const each = <T>(key: List, read: (text: string) => T): T[] =>
    (check[key] ?? []).map((text, index) => {
      try {
        return read(text);
      } catch (error) {
        throw new Mistake(keysOf(variant, 'check', key, index), errorMessage(error));
      }
    });
  each('arch', validateArchitecture);
  each('runs_on', validateGpu);
  const pattern = (text: string): RegExp => new RegExp(text);
  return {
    arch: [...new Set([...archs, ...(check.arch ?? [])])],
    runsOn: check.runs_on,
    forbidLib: each('forbid_libs', pattern),
    forbidSymbol: each('forbid_symbols', pattern),
    allowLib: each('allow_libs', pattern),
    runpath: check.runpath ?? runpath,
    selfContained: check.self_contained,
    maxSize: typeof check.max_size === 'string' ? parseSize(check.max_size) : check.max_size,
    maxRegisters: check.max_registers,
    maxSpills: check.max_spills,
    noExecStack: check.no_exec_stack,
  };
}
