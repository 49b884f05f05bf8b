// The rules about linking, applied to the binaries of one input.
import fs from 'node:fs';
import path from 'node:path';
import type { Binary } from './binary.ts';
import type { Demangler } from './demangle.ts';
import { importedSymbols, isDynamic, readLinking } from './host.ts';
import type { Linking } from './model.ts';
import type { Finding, Findings, ReleaseRules } from './rules.ts';
import type { Place } from './scan.ts';
import { lookupOnDisk, unresolvedLibraries } from './self-contained.ts';

export class HostRules {
  /** The dynamically linked files, kept because a wheel's members can be resolved only once all are known. */
  private readonly linked: { file: string; place: Place; linking: Linking }[] = [];

  constructor(
    private readonly rules: ReleaseRules,
    private readonly findings: Findings,
    private readonly demangler: Demangler,
  ) {}

  check({ host, path: file }: Binary, place: Place): void {
    if (!host) return;
    const { forbidLib = [], forbidSymbol = [], runpath, noExecStack } = this.rules;
    const linking = readLinking(host);
    for (const library of linking.needed) {
      const pattern = firstMatch(forbidLib, library);
      if (pattern) this.broken('forbid-lib', file, `needs ${library}, which matches ${pattern}`);
    }
    const symbols = forbidSymbol.length > 0 ? importedSymbols(host) : [];
    const names = this.demangler.namesOf(symbols);
    if (this.demangler.failure && names.some((name) => name.startsWith('_Z'))) {
      this.broken('forbid-symbol', file, `its C++ imports cannot be verified: ${this.demangler.failure}`);
    }
    for (const [index, symbol] of symbols.entries()) {
      const name = names[index] ?? symbol;
      const pattern = firstMatch(forbidSymbol, symbol) ?? firstMatch(forbidSymbol, name);
      if (pattern) this.broken('forbid-symbol', file, `imports ${name}, which matches ${pattern}`);
    }
    if (noExecStack && linking.executableStack) {
      const cure = 'link with -z noexecstack, or give each object a .note.GNU-stack section';
      this.broken('no-exec-stack', file, `asks for an executable stack; ${cure}`);
    }
    if (!isDynamic(host)) return;
    this.linked.push({ file, place, linking });
    const problem = runpath === undefined ? undefined : runpathProblem(linking, runpath);
    if (problem) this.broken('runpath', file, problem);
  }

  finish(input: string): void {
    if (this.rules.runpath && this.linked.length === 0) {
      this.broken('runpath', input, 'has no RUNPATH, because nothing in it is dynamically linked');
    }
    if (this.rules.selfContained) this.checkSelfContained(input);
  }

  private checkSelfContained(input: string): void {
    const onDisk = lookupOnDisk(fs.statSync(input).isDirectory() ? input : undefined);
    const members = new Map(this.linked.map(({ place, linking }) => [installedPath(place), linking]));
    const isAllowed = (name: string) => firstMatch(this.rules.allowLib ?? [], name) !== undefined;
    for (const { file, place, linking } of this.linked) {
      const problems =
        place.members.length > 0
          ? unresolvedLibraries(installedPath(place), linking, (member) => members.get(member), isAllowed)
          : unresolvedLibraries(fs.realpathSync(place.file), linking, onDisk, isAllowed);
      for (const problem of problems) this.broken('self-contained', file, problem);
    }
  }

  private broken(rule: Finding['rule'], file: string, message: string): void {
    this.findings.violations.push({ rule, file, message });
  }
}

/** As if the archive were a folder. pip moves a wheel's `NAME.data/platlib` and `purelib` to the top. */
function installedPath({ file, members }: Place): string {
  return path.join(file, ...members.map((name) => name.replace(/^[^/]+\.data\/(platlib|purelib)\//, '')));
}

/** `search`, unlike `test`, is not affected by a caller's `g` flag. */
function firstMatch(patterns: readonly RegExp[], text: string): RegExp | undefined {
  return patterns.find((pattern) => text.search(pattern) >= 0);
}

function runpathProblem({ runpath, rpath }: Linking, wanted: string): string | undefined {
  if (runpath === undefined && rpath !== undefined) {
    const cure = wanted ? `link with -Wl,--enable-new-dtags for a RUNPATH of "${wanted}"` : 'link without -rpath';
    return `has the older RPATH "${rpath}" and no RUNPATH; ${cure}`;
  }
  if ((runpath ?? '') === wanted) return undefined;
  return `has ${runpath === undefined ? 'no RUNPATH' : `RUNPATH "${runpath}"`}; expected ${wanted ? `"${wanted}"` : 'none'}`;
}
