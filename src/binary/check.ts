// Applies release rules to files, archives and folders.
import { InputError } from '../base/errors.ts';
import { validateArchitecture, validateGpu } from './compatibility.ts';
import { Demangler } from './demangle.ts';
import { DeviceRules } from './device-rules.ts';
import { HostRules } from './host-rules.ts';
import type { Unreadable } from './model.ts';
import type { CheckResult, Findings, ReleaseRules } from './rules.ts';
import { scan } from './scan.ts';

/** Reports every broken rule and every unreadable file. It throws an `InputError` only for a malformed rule. */
export async function checkBinaries(inputs: readonly string[], rules: ReleaseRules): Promise<CheckResult> {
  for (const name of rules.arch ?? []) validateArchitecture(name);
  for (const name of rules.runsOn ?? []) validateGpu(name);
  for (const name of ['maxSize', 'maxRegisters', 'maxSpills'] as const) {
    const limit = rules[name];
    if (limit !== undefined && !(limit >= 0)) throw new InputError(`${name} is ${limit}. Give a number, 0 or more.`);
  }
  const findings: Findings = { violations: [], notes: [] };
  const errors: Unreadable[] = [];
  for (const input of inputs) {
    const demangler = new Demangler();
    const device = new DeviceRules(rules, findings, demangler);
    const host = new HostRules(rules, findings, demangler);
    const result = await scan(input, async (binary, place) => {
      await device.check(binary);
      host.check(binary, place);
    });
    if (rules.maxSize !== undefined && result.size > rules.maxSize) {
      const message = `has ${result.size} bytes, over the limit of ${rules.maxSize}`;
      findings.violations.push({ rule: 'max-size', file: input, message });
    }
    for (const error of result.errors) errors.push(error);
    // What seems to be missing may be in the part that could not be read.
    if (result.errors.length > 0) continue;
    device.finish(input);
    host.finish(input);
  }
  return { ok: findings.violations.length === 0 && errors.length === 0, ...findings, errors };
}
