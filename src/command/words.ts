// Splitting text into arguments: the command lines that drivers print, and response files.

import { type Environment, readIfPresent, statOf, under } from '../base/files.ts';
import { decodeText } from '../base/text.ts';
import { Bypass, Unsplittable } from '../engine/bypass.ts';
import { parseOptions } from './option-table.ts';

const SHELL_PART = /([ \t]+)|'([^']*)'|"((?:[^"\\]|\\.)*)"|\\(.)|\$(\w+)|\$\{(\w+)\}|([^\s'"\\$`;&|<>()]+)/suy;
const IN_QUOTES = /\\([$`"\\])|\$(\w+)|\$\{(\w+)\}|(`|\$[({@*#?!$-])/g;

/** The arguments that `sh` would make of a simple command. Anything more than that is refused. */
export function shellWords(line: string, env: Environment): string[] {
  const refuse = (): never => {
    throw new Unsplittable('the plan needs a shell');
  };
  const words: string[] = [];
  let word: string | undefined;
  for (let at = 0; at < line.length; at = SHELL_PART.lastIndex) {
    SHELL_PART.lastIndex = at;
    const [, space, single, double, escaped, bare, braced, plain] = SHELL_PART.exec(line) ?? refuse();
    if (space !== undefined) {
      if (word !== undefined) words.push(word);
      word = undefined;
      continue;
    }
    const variable = bare ?? braced;
    const unquoted = variable === undefined ? plain : (env[variable] ?? '');
    // The shell would split, match or expand these, or take them for a comment.
    if (unquoted !== undefined && (/[\s*?[{]/.test(unquoted) || (word === undefined && /^[~#]/.test(unquoted))))
      refuse();
    if (unquoted === '') continue;
    const quoted = double?.replace(IN_QUOTES, (_, literal, name, bracedName, other) =>
      other ? refuse() : (literal ?? env[name ?? bracedName] ?? ''),
    );
    word = (word ?? '') + (single ?? quoted ?? escaped ?? unquoted);
  }
  return word === undefined ? words : [...words, word];
}

/** A quote that is never closed ends a word and is dropped, as is a backslash at the very end. */
const QUOTED_PART = /([^\s"'\\]+)|\\(.)|"([^"\\]*(?:\\.[^"\\]*)*)"|'([^'\\]*(?:\\.[^'\\]*)*)'/sy;

/** Words separated by white space, with quotes and backslashes but no expansion. It stops after `most`. */
export function quotedWords(text: string, most = Number.POSITIVE_INFINITY): string[] {
  const words: string[] = [];
  // Once a quote has found no partner, no later one of its kind is searched for either.
  const unclosed = new Set<string>();
  let word: string | undefined;
  for (let at = 0; at <= text.length && words.length < most; ) {
    QUOTED_PART.lastIndex = at;
    const letter = text.charAt(at);
    const [whole, plain, escaped, double, single] = (!unclosed.has(letter) && QUOTED_PART.exec(text)) || [];
    at += whole?.length ?? 1;
    if (whole !== undefined) {
      word = (word ?? '') + (plain ?? escaped ?? (double ?? single ?? '').replace(/\\(.)/gs, '$1'));
      continue;
    }
    if (letter === '"' || letter === "'") unclosed.add(letter);
    if (word !== undefined) words.push(word);
    word = undefined;
  }
  return words;
}

const MAX_NESTING = 16;
const MAX_BYTES = 8 << 20;
const MAX_WORDS = 100_000;

/**
 * Puts the contents of `@FILE` and nvcc's `--options-file FILE,…` in their place. With `onlyOwn`, a file that the
 * driver passes on to another tool stays, so that the result can be run.
 */
export function expandResponseFiles(args: readonly string[], cwd: string, onlyOwn = false): string[] {
  let budget = MAX_BYTES;
  let wordsLeft = MAX_WORDS;
  const contentOf = (name: string, depth: number): string[] | undefined => {
    const stats = statOf(under(cwd, name));
    if (!stats) return undefined;
    if (!stats.isFile()) throw new Bypass('uses a pipe or device', name);
    budget -= stats.size + 64;
    if (depth >= MAX_NESTING || budget < 0) throw new Bypass('response files past 16 levels or 8 MiB', name);
    const inside = quotedWords(decodeText(readIfPresent(under(cwd, name)) ?? Buffer.alloc(0)), wordsLeft + 1);
    wordsLeft -= inside.length;
    if (wordsLeft < 0) throw new Bypass('response files past 100,000 arguments', name);
    return expand(inside, depth + 1);
  };
  const expand = (given: readonly string[], depth: number): string[] =>
    parseOptions(given).flatMap(({ kind, spelling, value, words }) => {
      if (kind === 'optionsFile') return value.split(',').flatMap((name) => contentOf(name, depth) ?? [spelling, name]);
      if (kind === 'input' && value[0] === '@') return contentOf(value.slice(1), depth) ?? words;
      return words.length === 1 || (onlyOwn && kind === 'forwarded') ? words : [spelling, ...expand([value], depth)];
    });
  return expand(args, 0);
}
