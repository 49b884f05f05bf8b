// gcc's specs, in a file or built into the driver as OpenWrt's are, may read any variable with `%:getenv(NAME SUFFIX)`.
// A spec must spell out the function's name, so a search of all that the driver read finds every use.

import fs from 'node:fs';
import { under } from '../base/files.ts';
import { LIBRARY } from '../base/patterns.ts';
import { type Facts, factName, type InputResolver } from './facts.ts';
import type { Trace } from './trace.ts';
import { GCC_DRIVER, pidsOf } from './wrappers.ts';

/** Stands for a name that another spec computes. */
const COMPUTED = '%';

export function variablesInSpecs(specs: string): string[] {
  const uses = specs.replace(/\\\r?\n/g, '').matchAll(/%:getenv\(\s*(\w+(?=\s))?/g);
  return [...new Set([...uses].map(([, name]) => name ?? COMPUTED))];
}

export function noteSpecsVariables(resolver: InputResolver, facts: Facts, run: Trace): void {
  const drivers = pidsOf(run, GCC_DRIVER);
  if (drivers.size === 0) return;
  const read = run.accesses.filter(({ kind, pid = 0 }) => kind === 'r' && drivers.has(pid)).map(({ path }) => path);
  const programs = run.programs.filter(({ pid }) => drivers.has(pid)).map(({ executable }) => executable);
  for (const name of new Set([...programs, ...read])) {
    if (LIBRARY.test(name) || !facts.has(factName('file', resolver.mask(name)))) continue;
    const file = under(resolver.cwd, name);
    const found = resolver.files.derive(file, 'specs', () => variablesInSpecs(fs.readFileSync(file, 'latin1')).join());
    for (const variable of found.split(',').filter(Boolean)) {
      if (variable === COMPUTED) resolver.note(facts, 'environment', '');
      else resolver.note(facts, 'variable', variable);
    }
  }
}
