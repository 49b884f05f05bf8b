// The shared caches that sccache's and ccache's variables name.
import { InputError } from '../../base/errors.ts';
import type { Environment } from '../../base/files.ts';
import { decoded, isKnownScheme, type Location, type Pairs, parseLocation } from './location.ts';

/** The variables of one sccache back end, where empty means unset. */
function variablesOf(env: Environment, backEnd: string): { read(name: string): string | undefined; common: Pairs } {
  const read = (name: string): string | undefined => env[`SCCACHE_${backEnd}_${name}`] || undefined;
  const readonly = read('RW_MODE')?.toUpperCase() === 'READ_ONLY' ? '1' : undefined;
  const common: Pairs = [
    ['prefix', read('KEY_PREFIX')],
    ['readonly', readonly],
  ];
  return { read, common };
}

function withLogin(location: Location, read: (name: string) => string | undefined): Location {
  return { ...location, user: read('USERNAME') ?? location.user, password: read('PASSWORD') ?? location.password };
}

function sccacheRedis(env: Environment): Location | undefined {
  const { read, common } = variablesOf(env, 'REDIS');
  const variable = ['SCCACHE_REDIS_ENDPOINT', 'SCCACHE_REDIS_CLUSTER_ENDPOINTS', 'SCCACHE_REDIS'].find(
    (name) => env[name],
  );
  if (!variable) return undefined;
  const cluster = variable.includes('CLUSTER');
  const text = env[variable] ?? '';
  const [first = '', ...others] = (cluster ? text.split(',') : [text]).map((url) =>
    url
      .trim()
      .replace(/^unix:/, 'redis+unix:')
      .replace(/^tcp:\/\/|^(?![\w+]+:\/)/, 'redis://'),
  );
  const nodes = others.filter(Boolean).map((url) => parseLocation(url, variable));
  const location = parseLocation(first, variable, [
    ...common,
    ['db', read('DB')],
    ['ttl', read('EXPIRATION') ?? read('TTL')],
    ['cluster', cluster ? '1' : undefined],
    ...nodes.map(({ host, port }): Pairs[0] => ['node', `${host}:${port ?? 6379}`]),
  ]);
  return withLogin(location, read);
}

function sccacheS3(env: Environment): Location | undefined {
  if (!env.SCCACHE_BUCKET) return undefined;
  const { read, common } = variablesOf(env, 'S3');
  const scheme = /^(0|false|off)$/i.test(read('USE_SSL') ?? '') ? 'http' : 'https';
  const endpoint = env.SCCACHE_ENDPOINT?.replace(/^(?=.)(?!https?:\/\/)/, `${scheme}://`);
  return parseLocation(`s3://${env.SCCACHE_BUCKET}`, 'SCCACHE_BUCKET and its companions', [
    ...common,
    ['endpoint', endpoint || undefined],
    ['region', env.SCCACHE_REGION || undefined],
    ['anonymous', read('NO_CREDENTIALS')],
    ['virtual_host', read('ENABLE_VIRTUAL_HOST_STYLE')],
  ]);
}

function sccacheWebdav(env: Environment): Location | undefined {
  const { read, common } = variablesOf(env, 'WEBDAV');
  const endpoint = read('ENDPOINT');
  if (!endpoint) return undefined;
  return withLogin(parseLocation(endpoint, 'SCCACHE_WEBDAV_ENDPOINT', [...common, ['token', read('TOKEN')]]), read);
}

const SCCACHE = new Map([
  ['s3', sccacheS3],
  ['redis', sccacheRedis],
  ['webdav', sccacheWebdav],
]);

/** sccache uses one back end unless it is given a chain. */
function fromSccache(env: Environment): Location[] {
  const chain = env.SCCACHE_MULTILEVEL_CHAIN?.toLowerCase().split(/\s*,\s*/);
  const chained = chain?.flatMap((name) => SCCACHE.get(name)?.(env) ?? []) ?? [];
  return chained.length > 0 ? chained : [...SCCACHE.values()].flatMap((read) => read(env) ?? []).slice(0, 1);
}

const CCACHE_ATTRIBUTE = /^(@|(read-only|shards|[\w-]*timeout|helper)(=|$))/;
const CCACHE_OPTIONS = new Map([
  ['read-only', 'readonly'],
  ['bearer-token', 'token'],
  ['header', 'header'],
  ['layout', 'layout'],
]);

/** Attributes follow their URL after a `|` or, since ccache 4.13, after a space. */
function fromCcache(env: Environment): Location[] {
  const place = 'CCACHE_REMOTE_STORAGE';
  const groups: string[][] = [];
  for (const word of (env[place] || env.CCACHE_SECONDARY_STORAGE || '').split(/\s+/).filter(Boolean)) {
    if (CCACHE_ATTRIBUTE.test(word)) groups.at(-1)?.push(word);
    else groups.push(word.split('|'));
  }
  const usable = groups.filter(([url = '']) => isKnownScheme(url));
  if (usable.length === 0 && groups.length > 0) {
    throw new InputError(`${place} names no kind of cache that Kiln has; set KILN_REMOTE to a URL or to none`);
  }
  return usable.map(([url = '', ...words]) => {
    const attributes = new Map<string, string>();
    const pairs = words.flatMap((word): Pairs => {
      const [, name = '', value = ''] = /^@?([^=]*)=?(.*)$/s.exec(word) ?? [];
      attributes.set(name, value);
      const option = CCACHE_OPTIONS.get(name);
      return option && (option === 'readonly' || /^http/i.test(url)) ? [[option, decoded(value)]] : [];
    });
    // Kiln does not spread its keys: every machine uses the first shard.
    const shard = /^[^,(]*/.exec(attributes.get('shards') ?? '')?.[0];
    return parseLocation(shard ? url.replace('*', () => shard) : url, place, pairs);
  });
}

export function inheritedLocations(env: Environment): Location[] {
  const locations = fromSccache(env);
  return locations.length > 0 ? locations : fromCcache(env);
}
