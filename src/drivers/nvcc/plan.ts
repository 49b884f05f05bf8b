// Reads the output of `nvcc --dryrun`. Steps are recognised by what they run, never by position:
// the order and the options change between toolkits.
import path from 'node:path';
import type { Environment } from '../../base/files.ts';
import { escapeRegExp } from '../../base/patterns.ts';
import { valuesOf } from '../../command/options.ts';
import { shellWords } from '../../command/words.ts';
import { Unsplittable } from '../../engine/bypass.ts';
import { type PlannedCommand, type Wiring, wire } from '../graph.ts';

export type Role = 'preprocess' | 'cudafe' | 'cicc' | 'ptxas' | 'fatbinary' | 'nvlink' | 'host' | 'link';

export interface NvccCommand extends PlannedCommand {
  role: Role;
  /** The role and the architecture. */
  name: string;
  /** Local name by planned file name, for files that the command writes into an `#include`. */
  mentions: Map<string, string>;
}

export interface NvccPlan {
  env: Environment;
  commands: NvccCommand[];
  /** The dependency file, which nvcc writes itself from the preprocessed text. */
  depfile: string | undefined;
  /** How many commands come before that. */
  depfileAfter: number;
  /** With `--threads`, more than one command may fail. */
  isThreaded: boolean;
  /** What nvcc itself had to say. */
  notices: string;
}

const TOOLS: Record<string, Role> = {
  'cudafe++': 'cudafe',
  cicc: 'cicc',
  ptxas: 'ptxas',
  fatbinary: 'fatbinary',
  nvlink: 'nvlink',
};
const REGISTRATIONS = '--register-link-binaries=';
const TEMPORARY_NAME = /^tmpxft_[0-9a-f]+_[0-9a-f]+(?:-\d+)?/;

function localName(planned: string, clash: number): string {
  const rest = path.basename(planned).replace(TEMPORARY_NAME, '');
  return `tmpxft_00000000_00000000-${clash}${rest.replace(/(\.(compute|sm|lto)_\d+[a-z]?)+(?=\.)/, '')}`;
}

function roleOf(argv: string[]): Role {
  const tool = TOOLS[path.basename(argv[0] ?? '')];
  if (tool) return tool;
  if (argv.includes('-E')) return 'preprocess';
  if (argv.includes('-c')) return 'host';
  if (argv.includes('-Wl,--start-group') && argv.includes('-o')) return 'link';
  throw new Unsplittable(`the plan runs ${path.basename(argv[0] ?? '')}`);
}

function architectureOf(argv: string[]): string {
  const spelled = argv.map((arg) => /^(?:--?arch=|-D__CUDA_ARCH__=)(\w+)$/.exec(arg)?.[1]).find(Boolean);
  return valuesOf(argv, '-arch')[0] ?? spelled ?? '';
}

/** The files that nvcc writes its dependency rules to. */
export const depfilesIn = (text: string): string[] =>
  [...text.matchAll(/^#\$ -- Filter Dependencies -- > (.+)$/gm)].map(([, file = '']) => file);

/** The variables that the shell would expand in the plan's commands, less those that nvcc sets for itself. */
export function variablesIn(text: string): Set<string> {
  const commands = text.replace(/^#\$ \w+=.*/gm, '');
  const names = [...commands.matchAll(/\$\{?#?(\w+)|\s~/g)].map(([, name = 'HOME']) => name);
  return new Set(names.filter((name) => name !== 'CICC_PATH'));
}

export function parseNvccPlan(text: string, driverEnv: Environment, temporary: string): NvccPlan {
  const env = { ...driverEnv };
  const wiring: Wiring = {
    temporaries: new RegExp(`${escapeRegExp(temporary)}/+tmpxft_[^"/]*`, 'g'),
    localName,
    outputOption: /^(-o$|--create=)/,
    recordsName: (argv) => path.basename(argv[0] ?? '') === 'ptxas' && argv.includes('-g'),
  };
  // With --threads, nvcc collects each step's messages in files.
  const collected = new RegExp(`^${escapeRegExp(temporary)}/\\S+_stdout 2>${escapeRegExp(temporary)}/\\S+_stderr\\s*$`);
  const withoutCollection = (line: string): string => {
    const at = line.lastIndexOf('> ');
    return at >= 0 && collected.test(line.slice(at + 2)) ? line.slice(0, at) : line;
  };
  const made = new Set<string>();
  const plan: NvccPlan = { env, commands: [], depfile: undefined, depfileAfter: 0, isThreaded: false, notices: '' };
  for (const whole of text.split(/(?<=\n)/)) {
    const line = whole.slice(3).replace(/\n$/, '');
    const [, variable, value] = /^(\w+)=(.*)$/.exec(line) ?? [];
    const [filter] = depfilesIn(whole);
    if (!whole.startsWith('#$ ')) {
      plan.notices += whole;
    } else if (variable !== undefined) {
      env[variable] = value;
    } else if (filter !== undefined) {
      if (plan.depfile) throw new Unsplittable('the call has several dependency files');
      plan.depfile = filter;
      plan.depfileAfter = plan.commands.length;
    } else if (!line.startsWith(`rm ${temporary}`)) {
      const spelled = withoutCollection(line);
      plan.isThreaded ||= spelled !== line;
      const words = shellWords(spelled, env);
      const role = roleOf(words);
      // Every architecture's nvlink writes this one file, and the last one's stays.
      made.delete(words.find((word) => word.startsWith(REGISTRATIONS))?.slice(REGISTRATIONS.length) ?? '');
      const mentions = new Map(
        words.filter((word) => TEMPORARY_NAME.test(word)).map((word) => [word, localName(word, 0)]),
      );
      const command = wire(
        words.map((word) => mentions.get(word) ?? word),
        made,
        wiring,
        role !== 'link',
      );
      // `-cuda` ends with this, and its output holds the names of the temporary files.
      if (role === 'preprocess' && command.reads.size > 0)
        throw new Unsplittable('the plan preprocesses generated code');
      plan.commands.push({
        ...command,
        role,
        name: `${role} ${role === 'host' ? '' : architectureOf(words)}`.trim(),
        mentions,
      });
    }
  }
  if (plan.commands.length === 0 || !env.TOP) throw new Unsplittable('nvcc listed no steps');
  return plan;
}

/** nvcc tells its front ends which host compiler's dialect to read. */
export const hasClangHost = ({ commands }: { commands: readonly NvccCommand[] }): boolean =>
  commands.some(({ argv }) => argv.includes('--clang'));
