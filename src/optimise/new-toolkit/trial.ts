// A user's command of cudafe++ or cicc, made to compile the built-in sample.
import { type Environment, under } from '../../base/files.ts';
import { findProgram } from '../../base/programs.ts';
import { valuesOf } from '../../command/options.ts';
import { quotedWords } from '../../command/words.ts';
import type { NvccCall } from '../../drivers/nodes.ts';
import { writesLineTables } from '../../drivers/nvcc/front.ts';
import type { NvccCommand } from '../../drivers/nvcc/plan.ts';
import { HERE } from '../../inputs/trace.ts';
import { SAMPLE_NAME } from './sample.ts';

export interface Trial {
  role: NvccCommand['role'];
  /** It has the user's options, and nothing that names the user's source. */
  argv: string[];
  /** Names in `HERE`. */
  text: string;
  otherInputs: string[];
  outputs: string[];
  /** If the command writes line tables: those of ptxas that make a cubin from its PTX. */
  assemblers: string[][];
  /** Makes the text from the sample. */
  preprocess: string[];
  /** Prints nvcc's plan for the same host compiler and architecture, with no other option. */
  barePlan: string[];
  env: Environment;
}

const AFTER_SOURCE = /^(tmpxft_\w+?-\d+_).*?(\.cudafe1\..*|\.cpp\d\.ii|\.fatbin\.c|\.\w+)$/s;
/** The values of these options differ from unit to unit. */
const OF_THE_UNIT: Record<string, string> = {
  '--orig_src_file_name': SAMPLE_NAME,
  '--orig_src_path_name': `/${SAMPLE_NAME}`,
  '--frandom-seed': '1',
};
/** The options of the preprocessor that nvcc gives, or that choose the language and the standard library. */
const OF_THE_PASS =
  /^(-[DU](__CUDA|__NV|CUDA_DOUBLE)|-(m64|std=|stdlib=|funsigned-char)|--(target|sysroot|gcc-[a-z-]+)=)/;
/** With these a warning in the sample could end its compile. */
const PROMOTES_WARNINGS = /^--(promote_warnings|diag_error)/;

const forSample = (name: string): string => name.replace(AFTER_SOURCE, '$1sample$2');

/** Undefined unless the command reads one text, which the plan's preprocessor makes. */
export function trialOf({ graph, env, session, commands }: NvccCall, command: NvccCommand): Trial | undefined {
  const { role, argv, reads, makes, mentions } = command;
  const { cwd } = session.request;
  const [planned = '', text] = [...reads].find(([, name]) => name.endsWith('.ii')) ?? [];
  const maker = graph.makerOf(planned);
  const host = maker?.role === 'preprocess' && findProgram(maker.argv[0] ?? '', env, cwd);
  if (!text || !host) return undefined;
  const mentioned = [...mentions.values()];
  const rewrite = (arg: string, at: number): string => {
    if (arg.startsWith(`${HERE}/`)) return `${HERE}/${forSample(arg.slice(HERE.length + 1))}`;
    return mentioned.includes(arg) ? forSample(arg) : (OF_THE_UNIT[argv[at - 1] ?? ''] ?? arg);
  };
  const { NVCC_PREPEND_FLAGS: _before, NVCC_APPEND_FLAGS: _after, ...bareEnv } = env;
  const [architecture] = valuesOf(argv, '-arch');
  const located = (words: string[]): string[] =>
    words.with(0, findProgram(words[0] ?? '', env, cwd) ?? under(cwd, words[0] ?? ''));
  const assembles = (other: NvccCommand): boolean =>
    other.role === 'ptxas' && other.makes.size === 1 && [...other.reads.keys()].some((file) => makes.has(file));
  // A relocatable cubin names a section after a hash of its PTX, paths and all.
  const assemblerOf = (other: NvccCommand): string[] =>
    located(other.argv.filter((arg) => !/^(-c|--compile-only)$/.test(arg))).map((arg, at, all) =>
      all[at - 1] === '-o'
        ? `${HERE}/sample.cubin`
        : arg.startsWith(`${HERE}/`)
          ? rewrite(valuesOf(argv, '-o')[0] ?? '', 0)
          : arg,
    );
  return {
    role,
    argv: located(argv.map(rewrite)),
    assemblers: writesLineTables(argv) ? commands.filter(assembles).map(assemblerOf) : [],
    text: forSample(text),
    otherInputs: [...reads.values()].filter((name) => name !== text).map(forSample),
    outputs: [...makes.values()].map(forSample),
    preprocess: [
      ...[host, '-E', '-x', 'c++'],
      ...quotedWords(`${env.INCLUDES ?? ''} ${env.SYSTEM_INCLUDES ?? ''}`),
      ...maker.argv.filter((arg) => OF_THE_PASS.test(arg)),
      ...(argv.some((arg) => PROMOTES_WARNINGS.test(arg)) ? [] : ['-DWITH_WARNINGS']),
      ...['-include', 'cuda_runtime.h', `${HERE}/${SAMPLE_NAME}`, '-o', `${HERE}/${forSample(text)}`],
    ],
    barePlan: [`${env._HERE_}/nvcc`, '-ccbin', host, `-arch=${architecture}`, '-c', SAMPLE_NAME],
    env: bareEnv,
  };
}
