// The flags of ccache that build scripts and CI actions call, answered from Kiln's store in ccache's formats.
import { loadSettings } from '../base/config.ts';
import { InputError } from '../base/errors.ts';
import { BUILD } from '../base/install.ts';
import { type Flags, helpFor, parseFlags, percent, readTotals, type Totals, zeroTotals } from './other-cache.ts';
import { labelled } from './print.ts';

/** The release whose flags and formats these follow. Scripts choose their flags by it. */
const VERSION = '4.14.0';

const FLAGS: Flags = {
  ...{ 'show-stats': 's', 'print-stats': '', format: '=', verbose: 'v', 'zero-stats': 'z', 'show-compression': 'x' },
  ...{ 'show-config': 'p', 'get-config': 'k=', 'set-config': 'o=', dir: 'd=', directory: '=', 'config-path': '=' },
  ...{ 'max-size': 'M=', 'max-files': 'F=', cleanup: 'c', clear: 'C', recompress: 'X=', threads: '=' },
  ...{ 'evict-older-than': '=', 'evict-namespace': '=', 'dry-run': '', version: 'V', 'print-version': '', help: 'h' },
};

const share = (part: number, whole: number): string => `${part} / ${whole} (${percent(part, whole)}%)`;
const gibibytes = (bytes: number): string => (bytes / 2 ** 30).toFixed(1);

function summaryOf(totals: Totals): string[] {
  const { hits, misses, uncacheable, bytes, maxBytes } = totals;
  const cacheable = hits + misses;
  return labelled([
    ['Cache directory:', totals.dir],
    ['Cacheable calls:', share(cacheable, cacheable + uncacheable)],
    ['  Hits:', share(hits, cacheable)],
    ['    Direct:', share(hits, hits)],
    ['    Preprocessed:', share(0, hits)],
    ['  Misses:', share(misses, cacheable)],
    ['    Partly reused:', share(totals.partialHits, misses)],
    ['Uncacheable calls:', share(uncacheable, cacheable + uncacheable)],
    ['Local storage:', ''],
    ['  Cache size (GiB):', `${gibibytes(bytes)} / ${gibibytes(maxBytes)} (${percent(bytes, maxBytes)}%)`],
    ['  Files:', totals.files],
  ]);
}

const countersOf = (totals: Totals): Record<string, number> => ({
  cache_miss: totals.misses,
  cache_size_kibibyte: Math.ceil(totals.bytes / 1024),
  called_for_link: totals.links,
  called_for_preprocessing: totals.preprocessed,
  compile_failed: totals.failures,
  direct_cache_hit: totals.hits,
  direct_cache_miss: totals.misses,
  disabled: totals.disabled,
  files_in_cache: totals.files,
  max_cache_size_kibibyte: Math.ceil(totals.maxBytes / 1024),
  preprocessed_cache_hit: 0,
  preprocessed_cache_miss: totals.misses,
  remote_storage_error: totals.remoteErrors,
  remote_storage_read_hit: totals.remote.hits,
  remote_storage_read_miss: totals.remote.misses,
  remote_storage_write: totals.remote.uploads,
  unsupported_compiler_option: totals.unsupported,
});

function configuration(): Record<string, string | boolean> {
  const { dir, max_size, disable, readonly, recache } = loadSettings(process.env, process.cwd());
  return {
    ...{ base_dir: process.env.CCACHE_BASEDIR ?? '', cache_dir: dir, compiler_check: 'content', compression: true },
    ...{ direct_mode: true, disable, max_files: '0', max_size: `${gibibytes(max_size)} GiB`, read_only: readonly },
    ...{ recache, sloppiness: '', stats: true },
  };
}

/** The store serves the user's other builds too, so no script may move it, shrink it or empty it. */
function noticeFor(flag: string, value: string): string | undefined {
  const [key, setting] = flag === 'set-config' ? value.split(/\s*=\s*(.*)/s) : [flag, value];
  const { dir } = loadSettings(process.env, process.cwd());
  if (/^(cache_dir|dir|directory)$/.test(key ?? ''))
    return setting === dir ? undefined : `results stay in ${dir}; set KILN_DIR to keep them in ${setting}`;
  if (/^max[-_]/.test(key ?? '')) return 'the store keeps its size; set KILN_MAX_SIZE to change it';
  if (/^(disable|read_only|recache|base_dir)/.test(key ?? '')) return `${key} is read only from ccache's variables`;
  return /^(clear|evict-)/.test(key ?? '') ? 'nothing was removed; `kiln cache clear` empties the store' : undefined;
}

const showStatistics = async (): Promise<string[]> => summaryOf(await readTotals());

/** The lines that each flag prints. Any other flag prints at most a notice. */
const ANSWERS: Record<string, (value: string, format: string | undefined) => string[] | Promise<string[]>> = {
  help: () => [helpFor('ccache', FLAGS)],
  version: () => [
    `ccache version ${VERSION}`,
    `This is Kernel Kiln ${BUILD.version}, which answers as that release does.`,
  ],
  'print-version': () => [VERSION],
  'show-stats': showStatistics,
  'show-compression': showStatistics,
  async 'print-stats'(_, format) {
    const counters = countersOf(await readTotals());
    if (format === 'json') return [JSON.stringify(counters, null, 2)];
    return Object.entries(counters).map((row) => row.join('\t'));
  },
  'zero-stats': () => zeroTotals().then(() => ['Statistics zeroed']),
  'show-config': () => Object.entries(configuration()).map(([key, setting]) => `(kiln) ${key} = ${setting}`),
  'get-config': (key) => [String(configuration()[key] ?? '')],
};

export async function ccache(args: string[]): Promise<void> {
  const flags = parseFlags('ccache', FLAGS, args);
  const format = new Map(flags).get('format');
  if (format && !/^(tab|json)$/.test(format)) throw new InputError(`--format is "${format}"; use tab or json`);
  for (const [flag, value] of flags) {
    const notice = ANSWERS[flag] ? undefined : noticeFor(flag, value);
    if (notice) console.error(`kiln: ${notice}`);
    for (const line of (await ANSWERS[flag]?.(value, format)) ?? []) console.log(line);
  }
}
