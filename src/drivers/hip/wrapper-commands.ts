// The commands that `clang-linker-wrapper --dry-run` prints, and among them the link of one architecture's bitcode.
import path from 'node:path';
import type { Environment } from '../../base/files.ts';
import { valuesOf, without } from '../../command/options.ts';
import type { Artifact } from '../../engine/artifact.ts';
import type { Step } from '../../engine/step.ts';
import { HERE } from '../../inputs/trace.ts';
import { toolOf } from './plan.ts';

/** Stands for the folder of the wrapper's temporary files, whose name may have a space. */
export const TEMPORARY = '\0';
export const CODE = 'device.img';

const bitcodeName = (at: number): string => `device${at || ''}.o`;

export interface DeviceLink {
  architecture: string;
  /** It reads its inputs in `HERE` and writes `CODE`. */
  argv: string[];
  /** Names in the wrapper's temporary folder. */
  inputs: string[];
  output: string;
}

/** The words are not quoted, so the caller must know that none has a space. A line that is no command has no program. */
export function wrapperCommands(text: string, temporary: string): string[][] {
  const lines = text.replaceAll(`${temporary}/`, TEMPORARY).trimEnd().split('\n');
  return lines.map((line) => {
    const [, program = '', rest = ''] = /^ "([^"]+)" (.*)$/.exec(line) ?? [];
    return [program, ...rest.split(' ')];
  });
}

/** Undefined unless the command is clang, and the only temporary files that it names are its objects and its output. */
export function parseDeviceLink(command: readonly string[]): DeviceLink | undefined {
  const [output = ''] = valuesOf(command, '-o');
  // It only names files under -save-temps.
  const words = without(command, undefined, /^-dumpdir$/);
  const inputs = words.filter((word) => word.includes(TEMPORARY) && word !== output);
  const architecture = words.findLast((word) => /^-m(cpu|arch)=/.test(word))?.replace(/^-\w+=/, '');
  const isFamiliar = inputs.every((input) => input.startsWith(TEMPORARY) && input.endsWith('.o'));
  if (toolOf(command) !== 'clang' || !isFamiliar || !output.startsWith(TEMPORARY) || !architecture) return undefined;
  const names = new Map(inputs.map((input, at) => [input, bitcodeName(at)])).set(output, CODE);
  const argv = words.map((word) => (names.has(word) ? `${HERE}/${names.get(word)}` : word));
  return { architecture, argv, inputs: inputs.map((input) => input.slice(1)), output: output.slice(1) };
}

export function deviceLinkStep(
  { architecture, argv }: Pick<DeviceLink, 'architecture' | 'argv'>,
  env: Environment,
  bitcode: readonly Artifact[],
): Step {
  return {
    name: `lto ${architecture}`,
    argv,
    env,
    inputs: Object.fromEntries(bitcode.map((input, at) => [bitcodeName(at), input])),
    outputs: [CODE],
    key: {},
    generatesCode: true,
    remoteInputs: { programs: [`${path.dirname(argv[0] ?? '')}/ld.lld`] },
  };
}
