// The files that a compiler call names as its outputs, worked out from its arguments alone. A result
// from a shared cache or an import is used only if it writes nothing else. Where these rules know
// less than the compiler (a wrapper that adds an output, say), the cost is a miss.
import path from 'node:path';
import { type Environment, under } from '../base/files.ts';
import { type Argument, parseOptions, valuesIn } from './option-table.ts';
import { quotedWords } from './words.ts';

const WRITES_DEPFILE = /^(-MM?D|--generate-(nonsystem-)?dependencies-with-compile|--write-(user-)?dependencies)$/;

/** The suffixes of default names. Each mode allows only its own, since `k.s` or `k.ptx` may be a source. */
const SUFFIXES: [mode: RegExp, suffixes: string[]][] = [
  [/^(-c|--compile|-d[cw]|--device-[cw])$/, ['o']],
  [/^(-S|--assemble)$/, ['s']],
  [/^-emit-llvm$/, ['bc', 'll']],
  [/^--?ptx$/, ['ptx']],
  [/^--?cubin$/, ['cubin']],
  [/^--?fatbin$/, ['fatbin']],
  [/^--?optix-ir$/, ['optixir']],
  [/^--?ltoir$/, ['ltoir']],
  [/^--?cuda$/, ['cpp.ii']],
];
/** The suffixes that an option adds to the name of the output or source, with or without its own suffix. */
const SIDE_OUTPUTS: [option: RegExp, suffix: RegExp][] = [
  [/^-gsplit-dwarf/, /^dwo$/],
  [/^(--?coverage|-ftest-coverage)$/, /^gcno$/],
  [/^-fstack-usage$/, /^su$/],
  [/^-fcallgraph-info/, /^ci$/],
  [/^-fsave-optimization-record/, /^opt(\.(yaml|bitstream)|-record\.json\.gz)$/],
  [/^-fdump-/, /^\d{3}[tirl]\.[\w-]+(\.dot)?$/],
  [/^-fdiagnostics-(format|add-output)=/, /^(sarif|gcc\.json)$/],
];
const DEVICE_ONLY = /^(--genco|--(cuda|offload)-device-only)$/;
/** clang adds the target to the default name of device code. */
const DEVICE_NAME = /^(\.\w+)?-(hip|cuda)-(amdgcn|amdgpu[\d.]*|nvptx64|spirv64)-[\w.+:@-]+$/;

export const hasSideOutputs = (args: readonly string[]): boolean =>
  parseOptions(args).some(({ kind }) => kind === 'sideOutput') ||
  args.some((arg) => SIDE_OUTPUTS.some(([option]) => option.test(arg)));

/** The options that the driver passes on, as nvcc does to its host compiler. */
const forwarded = (parsed: readonly Argument[]): string[] =>
  valuesIn(parsed, 'forwarded').flatMap((list) => quotedWords(list.replaceAll(',', ' ')));

const stemOf = (file: string): string => file.slice(0, file.length - path.extname(file).length);

/** Without `.` and doubled slashes. `..` stays, since a link may come before it. */
const tidy = (file: string): string => file.replace(/\/(\.?\/)+/g, '/');

function withAddedFlags(given: readonly string[], env: Environment): string[] {
  const added = [env.NVCC_PREPEND_FLAGS, env.NVCC_APPEND_FLAGS, env.HIPCC_COMPILE_FLAGS_APPEND];
  return [...given, ...added.flatMap((flags) => quotedWords(flags ?? ''))];
}

const explicitOutput = (parsed: readonly Argument[]): string[] => valuesIn(parsed, 'output').slice(-1);

/** Each name as it is, and in nvcc's `-odir`. */
function inOutputFolder(parsed: readonly Argument[], names: string[]): string[] {
  const folder = valuesIn(parsed, 'outputFolder').at(-1);
  return folder ? names.flatMap((name) => [name, `${folder}/${name}`]) : names;
}

/** The names that a call's dependency files may have. `given` has its response files expanded. */
export function namedDepfiles(given: readonly string[], env: Environment): string[] {
  const args = withAddedFlags(given, env);
  const parsed = parseOptions(args);
  const named = valuesIn(parsed, 'depfile');
  const stems = [...explicitOutput(parsed), ...valuesIn(parsed, 'input').map((input) => path.basename(input))].map(
    stemOf,
  );
  const isImplied = named.length === 0 && args.some((arg) => WRITES_DEPFILE.test(arg));
  return inOutputFolder(parsed, isImplied ? stems.map((stem) => `${stem}.d`) : named);
}

/** `given` has its response files expanded. The test takes an absolute path. */
export function namedOutputs(given: readonly string[], env: Environment, cwd: string): (file: string) => boolean {
  const args = withAddedFlags(given, env);
  const has = (option: RegExp): boolean => args.some((arg) => option.test(arg));
  const place = (file: string): string => tidy(under(cwd, file));

  const parsed = parseOptions(args);
  const inputs = valuesIn(parsed, 'input');
  const stems = inputs.map((input) => stemOf(path.basename(input)));
  const explicit = explicitOutput(parsed);
  const suffixes = SUFFIXES.flatMap(([mode, own]) => (has(mode) ? own : []));
  const defaults = [
    ...stems.flatMap((stem) => suffixes.map((suffix) => `${stem}.${suffix}`)),
    ...(has(/^--?cuda$/) ? inputs.map((input) => `${path.basename(input)}.cpp.ii`) : []),
    ...(has(/^(-dlink|--device-link)$/) ? ['o', ...suffixes].map((suffix) => `a_dlink.${suffix}`) : []),
    ...(has(/^--hip-link$/) ? ['a.out'] : []),
    ...inputs.filter((input) => /\.(h|hh|hpp|hxx)$/.test(input)).flatMap((input) => [`${input}.gch`, `${input}.pch`]),
  ];
  const main = explicit.length > 0 ? explicit : defaults;
  const defaultDepfiles =
    has(WRITES_DEPFILE) && valuesIn(parsed, 'depfile').length === 0 ? main.map((file) => `${stemOf(file)}.d`) : [];
  const withHost = [...args, ...forwarded(parsed)];
  const names = [...main, ...defaultDepfiles, ...valuesIn(parseOptions(withHost), 'sideOutput')];
  const allowed = new Set([...inOutputFolder(parsed, names), ...namedDepfiles(given, env)].map(place));
  const read = new Set(inputs.map(place));
  const deviceStems = explicit.length === 0 && has(DEVICE_ONLY) ? stems.map(place) : [];
  const sourceSuffixes = ['', ...inputs.map((input) => path.extname(input))];
  const starts = [...main.map(stemOf), ...stems].flatMap((stem) =>
    sourceSuffixes.map((own) => place(`${stem}${own}.`)),
  );
  const sideSuffixes = SIDE_OUTPUTS.flatMap(([option, suffix]) =>
    withHost.some((arg) => option.test(arg)) ? suffix : [],
  );
  const isSideOutput = (target: string): boolean =>
    starts.some(
      (start) => target.startsWith(start) && sideSuffixes.some((one) => one.test(target.slice(start.length))),
    );
  return (file) => {
    const target = tidy(file);
    const isDeviceCode = (stem: string): boolean =>
      target.startsWith(stem) && DEVICE_NAME.test(target.slice(stem.length));
    return !read.has(target) && (allowed.has(target) || isSideOutput(target) || deviceStems.some(isDeviceCode));
  };
}
