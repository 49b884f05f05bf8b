// A compact summary of a key's fields, from which a later miss can tell which part of the key changed.
import { digestOfRecord } from '../base/digest.ts';
import type { KeyBreakdown, KeyPartKind } from '../engine/types.ts';
import type { Cause } from './format.ts';
import type { Redactor } from './redactor.ts';

/** One named thing in a key, with its value. */
export type KeyPart = [kind: KeyPartKind, subject: string, value: unknown];

/** Splits fields of a key's record into parts, where only the key's maker knows their names. */
export type Names<Key> = { [Field in keyof Key]?: (value: Key[Field]) => KeyPart[] };

const MAX_PARTS = 2000;
const MAX_WORDS = 2000;
const LONGEST_WORD = 500;
const COMMAND = /^(argv|args|command)$/;
/** Options whose value is the next argument. */
const TAKES_VALUE =
  /^(-[oxDUILl]|-M[FTQ]|-X\w+|-i(nclude|system|quote|macros|dirafter)|-(arch|code|gencode|ccbin|std|mllvm|target|maxrregcount)|--(generate-code|gpu-\w+|\w+-options|options-file|output-file|threads))$/;

const brief = (value: unknown): string => digestOfRecord([value]).slice(0, 12);

/** A variable is `NAME=VALUE` or a pair. */
const nameOf = (variable: unknown): string => String([variable].flat()[0]).split('=')[0] ?? '';

/** The default split of a field. An unknown field is one part under its own name, so no change goes unexplained. */
function partsOf(field: string, value: unknown): KeyPart[] {
  if (field === 'variables') return (value as unknown[]).map((one) => ['variable', nameOf(one), one]);
  if (field === 'folder' || field === 'processor') return [[field, '', value]];
  if (field === 'mapped') return (value as string[] | undefined)?.length ? [['key', 'mapped paths', value]] : [];
  if (COMMAND.test(field)) return [['options', '', value]];
  return [['key', field, value]];
}

/** Without a `redactor`, the arguments are kept only as a digest. */
export function breakdownOf<Key extends object>(key: Key, names: Names<Key>, redactor?: Redactor): KeyBreakdown {
  const fields = Object.entries(key);
  const parts = fields.flatMap(([field, value]) => names[field as keyof Key]?.(value) ?? partsOf(field, value));
  if (parts.length > MAX_PARTS) parts.push(['key', 'inputs', parts.splice(MAX_PARTS)]);
  const command: string[] = fields.find(([field]) => COMMAND.test(field))?.[1] ?? [];
  return {
    words: redactor?.words(command.slice(0, MAX_WORDS)).map((word) => word.slice(0, LONGEST_WORD)) ?? [],
    parts: parts.map(([kind, subject, value]) => [kind, subject, brief(value)]),
  };
}

function optionsIn(words: readonly string[]): string[] {
  const options: string[] = [];
  for (let at = 0; at < words.length; at++) {
    const word = words[at] ?? '';
    options.push(TAKES_VALUE.test(word) && at + 1 < words.length ? `${word} ${words[++at]}` : word);
  }
  return options;
}

/** Multiset difference: `all`, less one equal item for each of `others`. */
function less(all: readonly string[], others: readonly string[]): string[] {
  const counts = new Map<string, number>();
  for (const other of others) counts.set(other, (counts.get(other) ?? 0) + 1);
  return all.filter((item) => (counts.set(item, (counts.get(item) ?? 0) - 1).get(item) ?? 0) < 0);
}

const stemOf = (option: string): string => /^(-O|-[DU] ?\w+|-[^= ]+(?=[= ]))/.exec(option)?.[0] ?? option;

export function changedWords([program, ...before]: string[], [newProgram, ...now]: string[]): Cause[] {
  const [old, fresh] = [optionsIn(before), optionsIn(now)];
  const removed = less(old, fresh);
  const causes = less(fresh, old).map((to): Cause => {
    const at = removed.findIndex((option) => stemOf(option) === stemOf(to));
    if (at < 0) return { kind: 'flag', change: 'added', to };
    return { kind: 'flag', change: 'changed', from: removed.splice(at, 1)[0], to };
  });
  for (const from of removed) causes.push({ kind: 'flag', change: 'removed', from });
  const moved = causes.length === 0 ? fresh.find((option, at) => option !== old[at]) : undefined;
  if (moved !== undefined) causes.push({ kind: 'flag', subject: moved, detail: 'moved' });
  return program === newProgram ? causes : [{ kind: 'tool', from: program, to: newProgram }, ...causes];
}

export function changedParts(before: KeyBreakdown, now: KeyBreakdown): Cause[] {
  const old = new Map(before.parts.map((part) => [`${part[0]} ${part[1]}`, part]));
  const words = changedWords(before.words, now.words);
  const causes: Cause[] = [];
  for (const [name, [kind, subject, value]] of new Map(now.parts.map((part) => [`${part[0]} ${part[1]}`, part]))) {
    const was = old.get(name)?.[2];
    old.delete(name);
    if (was === value || (kind === 'options' && words.length > 0)) continue;
    causes.push({ kind, ...(subject && { subject }), change: was === undefined ? 'added' : 'changed' });
  }
  for (const [kind, subject] of old.values()) causes.push({ kind, subject, change: 'removed' });
  const named = new Set(causes.map(({ subject }) => subject));
  return [...causes, ...words.filter(({ from, to }) => !named.has(to ?? from ?? ''))];
}
