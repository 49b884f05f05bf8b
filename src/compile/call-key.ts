// The key of a whole compile or link.
import { digestOfRecord } from '../base/digest.ts';
import { processorId } from '../base/machine.ts';
import { NO_ROOTS } from '../base/roots.ts';
import { type Settings, variableOf } from '../base/settings.ts';
import { KEY_VERSION } from '../engine/step-key.ts';
import type { CallKey, Context } from '../engine/types.ts';
import { keyedVariables } from '../inputs/environment.ts';
import { mappedParts } from '../inputs/prefix-maps.ts';
import { KEYED_SETTINGS } from '../optimise/list.ts';
import { breakdownOf, type Names } from '../record/key-breakdown.ts';
import { Redactor } from '../record/redactor.ts';

export const optimisationsIn = (settings: Settings): unknown[] => KEYED_SETTINGS.map((name) => settings[name]);

export interface KeyedCommand {
  argv: string[];
  /** With response files expanded. */
  args: string[];
  /** Their digests keep each key's list of results short. */
  sources: string[];
  family?: () => string;
}

export function callKey(context: Context, { argv, args, sources, family }: KeyedCommand): CallKey {
  const { request, resolver, settings, salt, conditionalInputs, unit } = context;
  const variables = keyedVariables(request.env, resolver.roots, true);
  const record = {
    version: KEY_VERSION,
    argv: argv.map((arg) => resolver.mask(arg)),
    folder: conditionalInputs.folder,
    variables,
    sources: sources.map((source) => resolver.valueOf('file', resolver.mask(source))),
    processor: [...args, ...variables].some((arg) => arg.includes('=native')) ? processorId() : undefined,
    optimisations: optimisationsIn(settings),
    salt,
    mapped: mappedParts([...args, ...keyedVariables(request.env, NO_ROOTS, true)], resolver.roots),
  };
  const names: Names<typeof record> = {
    sources: (contents) =>
      sources.map((file, at) => [/\.(o|a|so)$/.test(file) ? 'input' : 'source', resolver.mask(file), contents[at]]),
    optimisations: (values) => KEYED_SETTINGS.map((name, at) => ['setting', variableOf(name), values[at]]),
    // The rest of the salt follows from the arguments and the settings.
    salt: ([contents]) => settings.extra_files.map((file, at) => ['input', resolver.mask(file), contents[at]]),
  };
  return {
    key: digestOfRecord(record),
    breakdown: () => breakdownOf(record, names, new Redactor(request.env)),
    family: family ?? (() => resolver.locate(unit)),
  };
}
