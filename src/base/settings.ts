// Every setting is one row here. The rows also generate docs/settings.md.
import { parseDuration, parseSize } from './units.ts';

interface Kind<T> {
  /** Undefined when the text is not valid. `resolve` makes a path absolute. */
  parse(text: string, resolve: (file: string) => string): T | undefined;
  expects: string;
  /** Joins the items of a TOML array. A colon by default. */
  separator?: string;
}

export interface Setting<T> {
  kind: Kind<T>;
  fallback: T;
  shownDefault: string;
  meaning: string;
  /** Belongs to the machine rather than the project: a checked-out kiln.toml cannot set it. */
  personal: boolean;
}

const SWITCH: Kind<boolean> = {
  parse: (text) => (/^(1|true|on|yes)$/i.test(text) ? true : /^(0|false|off|no)$/i.test(text) ? false : undefined),
  expects: '1 or 0 (also true, false, on, off, yes, no)',
};
const SHARE: Kind<number> = {
  parse(text, resolve) {
    if (/^(0?\.\d+|1\.0+)$/.test(text)) return Number(text);
    const isOn = SWITCH.parse(text, resolve);
    return isOn === undefined ? undefined : Number(isOn);
  },
  expects: '1, 0 or a fraction such as 0.05',
};
const COUNT: Kind<number> = {
  parse: (text) => (/^[1-9]\d{0,5}$/.test(text) ? Number(text) : undefined),
  expects: 'a whole number above 0',
};
const SIZE: Kind<number> = { parse: parseSize, expects: 'a size such as 500MB or 20GiB' };
const DURATION: Kind<number> = { parse: parseDuration, expects: 'a time such as 90s, 12h or 30d' };
const PATH: Kind<string> = { parse: (text, resolve) => resolve(text), expects: 'a path' };
const PATHS: Kind<readonly string[]> = {
  parse: (text, resolve) => text.split(':').filter(Boolean).map(resolve),
  expects: 'paths separated by colons',
};

/** Accepts any text, because a validation error would print the value, credentials included. */
const SECRET: Kind<string> = { parse: (text) => text, expects: 'text', separator: ' ' };
const TIMEOUT: Kind<number> = {
  parse: (text) => parseDuration(text) || undefined,
  expects: 'a time such as 0.5s or 3s',
};

const TEXT: Kind<string> = { parse: (text) => text, expects: 'text', separator: ',' };

function oneOf<Word extends string>(...words: Word[]): Kind<Word> {
  return { parse: (text) => words.find((word) => word === text), expects: words.join(' or ') };
}

function project<T>(kind: Kind<T>, fallback: T, shownDefault: string, meaning: string): Setting<T> {
  return { kind, fallback, shownDefault, meaning, personal: false };
}

function personal<T>(kind: Kind<T>, fallback: T, shownDefault: string, meaning: string): Setting<T> {
  return { ...project(kind, fallback, shownDefault, meaning), personal: true };
}

/** A personal setting whose default is written as a user would write it. */
function preset<T>(kind: Kind<T>, text: string, meaning: string): Setting<T> {
  return personal(kind, kind.parse(text, String) as T, `\`${text}\``, meaning);
}

/** A personal setting that has no value until it is given one. */
function unset<T>(kind: Kind<T>, shownDefault: string, meaning: string): Setting<T | undefined> {
  return personal<T | undefined>(kind, undefined, shownDefault, meaning);
}

const off = (meaning: string): Setting<boolean> => project(SWITCH, false, 'off', meaning);
const secret = (meaning: string): Setting<string | undefined> => unset(SECRET, 'none', meaning);
const on = (meaning: string): Setting<boolean> => project(SWITCH, true, 'on', meaning);

export const SETTINGS = {
  dir: unset(PATH, '`$XDG_CACHE_HOME/kiln`', 'The store. Each has its own server.'),
  max_size: preset(SIZE, '20GiB', 'Above this the least recently used files are evicted. 0 is no limit.'),
  max_age: preset(DURATION, '30d', 'Files unused for this long are evicted. `0s` is no limit.'),
  records_size: preset(
    SIZE,
    '128MiB',
    'Room for the records behind `kiln why` and `kiln report`, beside the results. 0 records nothing.',
  ),
  jobs: unset(COUNT, 'what affinity and cgroup allow', "Steps that the caller's build runs at once."),
  memory: unset(
    SIZE,
    '80% of what the machine and cgroup allow',
    "Memory for the running steps of the caller's build.",
  ),
  idle_timeout: preset(DURATION, '10m', 'The server exits after this long without a request.'),
  remote: secret(
    "Shared caches, as URLs, nearest first. Unset, sccache's and ccache's variables count; `none` is none.",
  ),
  remote_password: secret(
    'The password for one cache of `KILN_REMOTE`: Redis, or HTTP with a user. `?use_password` on a URL says which.',
  ),
  remote_token: secret(
    'The bearer token for one HTTP or gRPC cache of `KILN_REMOTE`. `?use_token` on a URL says which.',
  ),
  remote_timeout: preset(TIMEOUT, '1s', 'A shared cache that leaves a lookup unanswered this long is set aside.'),
  remote_drain_timeout: preset(DURATION, '2m', 'How long the server waits for uploads before it exits.'),
  share_source: unset(
    SWITCH,
    'on with a build farm, else off',
    'Also share and export the steps whose output [holds source text](remote.md#what-is-shared).',
  ),
  team_key: secret('Signs the results that are shared or exported. Those that it did not sign are ignored.'),
  executor: secret(
    'A build farm that speaks the Remote Execution API, as a `grpc://` or `grpcs://` URL; `none` is none.',
  ),
  executor_token: secret('The bearer token for a build farm whose URL has no credentials.'),
  executor_mode: preset(
    oneOf('balanced', 'remote-first'),
    'balanced',
    'With `balanced`, free local cores take steps too. With `remote-first`, every step that can go does.',
  ),
  executor_platform: unset(
    TEXT,
    'none',
    'Platform properties that choose the workers, as `NAME=VALUE` pairs separated by commas.',
  ),
  executor_image: unset(TEXT, 'none', 'The container image in which workers run steps.'),
  executor_tools: unset(
    oneOf('send', 'worker'),
    '`worker` with an image, else `send`',
    "Whether compilers are sent as inputs, or are the worker's own and checked against this machine's.",
  ),
  executor_jobs: preset(COUNT, '128', 'Files that `kiln build` compiles at once when it has a build farm.'),
  executor_min_time: preset(DURATION, '0.3s', 'Steps that are expected to take less stay local.'),
  executor_timeout: preset(
    TIMEOUT,
    '20s',
    'How long a call to the build farm may go without progress, or a step wait in its queue.',
  ),
  base_dir: project<string | undefined>(
    PATH,
    undefined,
    'found automatically',
    'The project root, for sharing between checkouts.',
  ),
  relative_paths: off(
    'Compile as if with [paths relative to the project](launcher.md#relative-paths), so that checkouts share. It changes the output.',
  ),
  extra_files: project(PATHS, [], 'none', 'More files to put in every key, separated by colons.'),
  disable: off('Run the plain compiler.'),
  recache: off('Rebuild every step and replace what is stored.'),
  readonly: off('Use stored results but store nothing.'),
  verify: project(
    SHARE,
    0,
    'off',
    'After a hit or partial hit, compile again without the cache and fail on a difference. A fraction checks that share of them.',
  ),
  token_keys: on('Key steps on tokens, so that comments and moved lines cost one preprocess.'),
  omit_unused: on('Leave the prototypes and plain types that a file never names out of its keys.'),
  arch_reuse: on('Reuse the steps of one architecture when the list of architectures changes.'),
  detach_host: on('Compile host code apart from device code and insert the device code afterwards.'),
  cut_off: on('Split compiles at their bitcode, and stop there when it is unchanged.'),
  relocate: on('Write the paths and times of debug information and line tables anew, so that they are no miss.'),
  park: on("Keep front ends in memory after a file's headers, and resume them for its next edit."),
  park_timeout: preset(DURATION, '10m', 'A parked front end is ended after this long without use.'),
  snapshots: on("Keep clang in memory after a GPU file's leading includes, for every file and edit that has the same."),
  device_link: on('Cache device links.'),
  jobserver: on("Run a compile's steps in parallel only on slots from the build tool's jobserver, if it has one."),
};

export type SettingName = keyof typeof SETTINGS;
export type Settings = { readonly [Name in SettingName]: (typeof SETTINGS)[Name]['fallback'] };

export function usesFarm({ executor }: Settings): boolean {
  return executor !== undefined && executor.trim() !== 'none';
}

/** A build farm is sent the sources anyway. */
export function sharesSource(settings: Settings): boolean {
  return settings.share_source ?? usesFarm(settings);
}

export function variableOf(name: string): string {
  return `KILN_${name.toUpperCase()}`;
}

/** Set by bin/kiln.sh when Kiln is called as `ccache` or `sccache`. */
export const CALLED_AS = 'KILN_CALLED_AS';
/** Set by `kiln run`, to find the records of its own build. */
export const RUN_ID = 'KILN_RUN_ID';
