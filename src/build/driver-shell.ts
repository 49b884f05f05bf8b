// nvcc and hipcc run their tools through a shell, and quote only some of what they pass on.
// Values are escaped for that. A path that no escape protects is refused. Seen with CUDA 13.0 and HIP 5.2.
import { type KeyPath, Mistake } from './mistake.ts';

const UNSAFE = {
  /** A source, an object or an output: put in double quotes, unescaped. */
  'nvcc file': /`|\$[\w({@*#?!$-]/,
  /** A source's real path. It only reaches messages, so an expanded shell variable does no harm. */
  'nvcc real path': /`|\$[({]/,
  /** After -I or -L: split at commas, and in double quotes with only `$` escaped. */
  'nvcc folder': /[`",\\]|\$[({]/,
  /** After -l: without quotes. */
  'nvcc library': /[\s`"',\\;&|<>()*?]/,
  /** hipcc unpacks an archive by its absolute path, without quotes. */
  'hipcc archive': /[`;&|<>]|\$[({]/,
};

/** Returns the path, or throws a `Mistake` if the driver's shell would alter it. */
export function shellSafe(use: keyof typeof UNSAFE, file: string, keys: KeyPath): string {
  const [found] = UNSAFE[use].exec(file) ?? [];
  if (found === undefined) return file;
  throw new Mistake(keys, `${use.split(' ')[0]} would hand ${file} to a shell; rename it without "${found[0]}"`);
}

/** nvcc splits a value at commas, takes one level of backslashes, and hands the rest to a shell in double quotes. */
export function nvccValue(text: string): string {
  return text.replaceAll('\\', '\\\\\\\\').replace(/[$`]/g, '\\\\$&').replaceAll(',', '\\,');
}

/** Passes options to the host compiler. nvcc gives `-Xcompiler` values to its shell unquoted. */
export function throughNvcc(args: readonly string[]): string[] {
  return args.map((arg) => `-Xcompiler=${nvccValue(arg).replace(/[ ()<>&|;'*?#]/g, '\\\\$&')}`);
}
