// The shared caches that sccache's variables name.
import { InputError } from '../../base/errors.ts';
import type { Environment } from '../../base/files.ts';
import { type Location, type Pairs, parseLocation } from './location.ts';

/** The variables of one sccache back end, where empty means unset. */
function variablesOf(env: Environment, backEnd: string): { read(name: string): string | undefined; common: Pairs } {
  const read = (name: string): string | undefined => env[`SCCACHE_${backEnd}_${name}`] || undefined;
  const readonly = read('RW_MODE')?.toUpperCase() === 'READ_ONLY' ? '1' : undefined;
  return { read, common: Object.entries({ prefix: read('KEY_PREFIX'), readonly }) };
}

function withLogin(location: Location, read: (name: string) => string | undefined): Location {
  return { ...location, user: read('USERNAME') ?? location.user, password: read('PASSWORD') ?? location.password };
}

function sccacheRedis(env: Environment, variable: string): Location {
  const { read, common } = variablesOf(env, 'REDIS');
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
  // One connection setting serves every node, so TLS for any of them is TLS for all.
  return withLogin({ ...location, tls: location.tls || nodes.some(({ tls }) => tls) }, read);
}

/** An unrecognised value is an error, not false: it may have been meant to turn on TLS or encryption. */
function switchOf(env: Environment, variable: string): boolean | undefined {
  const text = env[variable];
  if (!text) return undefined;
  if (!/^(true|on|1|false|off|0)$/i.test(text)) throw new InputError(`${variable} is neither true nor false`);
  return /^(true|on|1)$/i.test(text);
}

/** SCCACHE_S3_USE_SSL replaces the endpoint's scheme. With neither, sccache uses plain HTTP. */
function s3Endpoint(env: Environment): string | undefined {
  if (!env.SCCACHE_ENDPOINT) return undefined;
  const [, written = 'http', rest] = /^(?:(\w+):\/\/)?(.*)$/s.exec(env.SCCACHE_ENDPOINT) ?? [];
  const tls = switchOf(env, 'SCCACHE_S3_USE_SSL');
  return `${tls === undefined ? written.toLowerCase() : tls ? 'https' : 'http'}://${rest}`;
}

/** A key of the user's overrides the AWS-managed KMS key, which overrides S3's own. */
function s3Encryption(env: Environment): Pairs {
  const variable = 'SCCACHE_S3_SERVER_SIDE_ENCRYPTION';
  const key = env[`${variable}_KMS_KEY_ID`];
  if (key) return [['sse_kms_key', key]];
  return [['sse', switchOf(env, `${variable}_AWS_KMS`) ? 'aws:kms' : switchOf(env, variable) ? 'AES256' : undefined]];
}

function sccacheS3(env: Environment): Location {
  const { read, common } = variablesOf(env, 'S3');
  return parseLocation(`s3://${env.SCCACHE_BUCKET}`, 'SCCACHE_BUCKET and its companions', [
    ...common,
    ['endpoint', s3Endpoint(env)],
    ['region', env.SCCACHE_REGION || undefined],
    ['anonymous', read('NO_CREDENTIALS')],
    ['virtual_host', read('ENABLE_VIRTUAL_HOST_STYLE')],
    ...s3Encryption(env),
  ]);
}

function sccacheWebdav(env: Environment, variable: string): Location {
  const { read, common } = variablesOf(env, 'WEBDAV');
  return withLogin(parseLocation(env[variable] ?? '', variable, [...common, ['token', read('TOKEN')]]), read);
}

type Reader = (env: Environment, variable: string) => Location;

/** Named as in SCCACHE_MULTILEVEL_CHAIN, in sccache's order of preference. Kiln supports those that have `read`. */
const BACK_ENDS: [name: string, title: string, variables: string[], read?: Reader][] = [
  ['s3', 'S3', ['BUCKET'], sccacheS3],
  ['redis', 'Redis', ['REDIS_ENDPOINT', 'REDIS_CLUSTER_ENDPOINTS', 'REDIS'], sccacheRedis],
  ['memcached', 'memcached', ['MEMCACHED_ENDPOINT', 'MEMCACHED']],
  ['gcs', 'Google Cloud Storage (GCS)', ['GCS_BUCKET']],
  ['gha', 'GitHub Actions (GHA)', ['GHA_VERSION', 'GHA_ENABLED']],
  ['azure', 'Azure Blob Storage', ['AZURE_BLOB_CONTAINER', 'AZURE_CONNECTION_STRING']],
  ['webdav', 'WebDAV', ['WEBDAV_ENDPOINT'], sccacheWebdav],
  ['oss', 'Alibaba OSS', ['OSS_BUCKET']],
  ['cos', 'Tencent COS', ['COS_BUCKET']],
];

/** Returns a function for each configured cache, which parses it or throws an `InputError` if Kiln cannot use it. */
export function sccacheCaches(env: Environment): (() => Location)[] {
  const isSet = (variable: string): boolean =>
    Boolean(env[variable]) && !(variable.endsWith('_ENABLED') && /^(false|off|0)$/i.test(env[variable] ?? ''));
  const configured = BACK_ENDS.flatMap(([name, title, variables, read]) => {
    const variable = variables.map((suffix) => `SCCACHE_${suffix}`).find(isSet);
    return variable ? [{ name, title, variable, read }] : [];
  });
  // sccache uses one back end unless it is given a chain.
  const chain = env.SCCACHE_MULTILEVEL_CHAIN?.toLowerCase().match(/\w+/g);
  const chosen = chain
    ? chain.flatMap((level) => configured.filter(({ name }) => name === level))
    : configured.filter((one) => !one.read || one === configured.find(({ read }) => read));
  return chosen.map(({ title, variable, read }) => () => {
    if (!read) throw new InputError(`${variable} names a cache in ${title}, which Kiln cannot use`);
    return read(env, variable);
  });
}
