// Where a shared cache is and how to use it, read from a URL. No message here repeats any part of
// the text, which may hold a password in an unexpected place.
import { InputError } from '../../base/errors.ts';
import { SETTINGS } from '../../base/settings.ts';
import { parseDuration } from '../../base/units.ts';

export type Kind = 'redis' | 's3' | 'http' | 'reapi' | 'folder';

export interface Location {
  kind: Kind;
  /** For messages: the URL without credentials or options. */
  label: string;
  tls: boolean;
  /** For S3, the bucket. Empty for a folder or a Unix socket. */
  host: string;
  port: number | undefined;
  /** Decoded. For the Remote Execution API, the instance name. */
  path: string;
  user: string;
  password: string;
  options: Options;
}

type Row<T> = [kinds: Kind[], parse: (text: string) => T | undefined, expects: string];

const NETWORK: Kind[] = ['redis', 's3', 'http', 'reapi'];
const matching = (pattern: RegExp) => (text: string) => (pattern.test(text) ? text : undefined);
/** For an option that may be given several times. */
const oneOfMany = (pattern: RegExp) => (text: string) => (pattern.test(text) ? [text] : undefined);
const flag = (kinds: Kind[]): Row<boolean> => [
  kinds,
  (text) => SETTINGS.readonly.kind.parse(text || '1', String),
  '1 or 0',
];
const PEM_FILE: Row<string> = [NETWORK, matching(/^\//), 'an absolute path'];
const folded = (text: string): string => text.split('/').filter(Boolean).join('/');

const OPTIONS = {
  readonly: flag([...NETWORK, 'folder']),
  prefix: [[...NETWORK, 'folder'], (text) => (/(^|\/)\.\.?(\/|$)/.test(text) ? undefined : folded(text)), 'a name'],
  ca: PEM_FILE,
  cert: PEM_FILE,
  key: PEM_FILE,
  db: [['redis'], (text) => (/^\d{1,9}$/.test(text) ? Number(text) : undefined), 'a number'],
  /** Milliseconds. */
  ttl: [['redis'], (text) => parseDuration(/^\d+$/.test(text) ? `${text}s` : text), 'a time such as 12h or 30d'],
  cluster: flag(['redis']),
  node: [['redis'], oneOfMany(/^[^\s@/]+:\d{1,5}$/), 'HOST:PORT'],
  endpoint: [['s3'], (text) => (/^https?:\/\/[^@]+$/.test(text) && URL.canParse(text) ? text : undefined), 'a URL'],
  region: [['s3'], matching(/^[\w-]+$/), 'a name such as eu-west-1'],
  anonymous: flag(['s3']),
  virtual_host: flag(['s3']),
  /** The value of S3's x-amz-server-side-encryption header. */
  sse: [['s3'], matching(/^(AES256|aws:kms|aws:kms:dsse)$/), 'AES256, aws:kms or aws:kms:dsse'],
  sse_kms_key: [['s3'], matching(/^[!-~]+$/), "a KMS key's ID, alias or ARN"],
  /** Whether KILN_REMOTE_PASSWORD and KILN_REMOTE_TOKEN are for this cache (credentials.ts). */
  use_password: flag(['redis', 'http']),
  use_token: flag(['http', 'reapi']),
  token: [['http', 'reapi'], matching(/^[ -~]+$/), 'printable text'],
  header: [['http', 'reapi'], oneOfMany(/^[\w-]+[:=][ -~]*$/), 'NAME:VALUE'],
  layout: [['http'], matching(/^(subdirs|flat|bazel)$/), 'subdirs, flat or bazel'],
} satisfies Record<string, Row<unknown>>;

export type Options = { [Name in keyof typeof OPTIONS]?: ReturnType<(typeof OPTIONS)[Name][1]> };

const SCHEMES = new Map<string, [kind: Kind, tls: boolean]>([
  ['redis', ['redis', false]],
  ['rediss', ['redis', true]],
  ['redis+unix', ['redis', false]],
  ['valkey', ['redis', false]],
  ['valkeys', ['redis', true]],
  ['s3', ['s3', true]],
  ['http', ['http', false]],
  ['https', ['http', true]],
  ['grpc', ['reapi', false]],
  ['grpcs', ['reapi', true]],
  ['file', ['folder', false]],
]);

export function isKnownScheme(text: string): boolean {
  return SCHEMES.has(text.split(':')[0]?.toLowerCase() ?? '');
}

/** Percent-decodes. A `%` that starts no valid escape is kept. */
export function decoded(text: string): string {
  return text.replace(/(%[0-9a-f]{2})+/gi, (run) => Buffer.from(run.replaceAll('%', ''), 'hex').toString());
}

export type Pairs = [name: string, value: string | undefined][];

function parseOptions(kind: Kind, pairs: Pairs, place: string): Options {
  const rows = Object.entries<Row<unknown>>(OPTIONS).filter(([, [kinds]]) => kinds.includes(kind));
  const options: Record<string, unknown> = {};
  for (const [at, [name, text]] of pairs.entries()) {
    if (text === undefined) continue;
    const [, parse, expects] = rows.find(([known]) => known === name)?.[1] ?? [];
    if (!parse) {
      throw new InputError(`${place}: option ${at + 1} is unknown; use ${rows.map(([known]) => known).join(', ')}`);
    }
    const value = parse(text);
    if (value === undefined) throw new InputError(`${place}: ${name} is not valid; use ${expects}`);
    options[name] = Array.isArray(value) ? [options[name] ?? [], value].flat() : value;
  }
  return options;
}

/** `place` names the text in messages. `more` are options given beside the URL. */
export function parseLocation(text: string, place: string, more: Pairs = []): Location {
  const spelled = text.startsWith('/') ? `file://${text.replace(/[%#]/g, encodeURIComponent)}` : text;
  const url = URL.canParse(spelled) ? new URL(spelled) : undefined;
  const scheme = url?.protocol.slice(0, -1) ?? '';
  const [kind, tls = false] = SCHEMES.get(scheme) ?? [];
  const refuse = (cure: string): InputError => new InputError(`${place} is not a URL that Kiln can use; ${cure}`);
  const escaping = 'write / ? # @ and spaces in a password or option as %2F %3F %23 %40 %20';
  if (!isKnownScheme(spelled))
    throw refuse('start it with redis://, rediss://, s3://, http://, https://, grpc://, grpcs:// or /');
  // A slash or question mark in a password ends the host early, and the rest would be shown as a path.
  const strayPassword = kind !== 'folder' && /^[^/]*\/\/[^/?\\]*[/?\\].*@/s.test(spelled);
  if (!url || !kind || url.hash || strayPassword) throw refuse(`check the host and port, and ${escaping}`);
  const onThisMachine = kind === 'folder' || scheme === 'redis+unix';
  if (onThisMachine ? !/^(localhost)?$/.test(url.host) || url.pathname[0] !== '/' : !url.hostname) {
    throw refuse(onThisMachine ? `write ${scheme}:///ABSOLUTE/PATH` : `write ${scheme}://HOST`);
  }
  const query = url.search.slice(1).split('&').filter(Boolean);
  const pairs = query.map((pair): Pairs[0] => [pair.split('=')[0] ?? '', decoded(pair.replace(/^[^=]*=?/, ''))]);
  const path = decoded(url.pathname);
  if (kind === 'redis' && !onThisMachine && folded(path)) pairs.push(['db', folded(path)]);
  if (kind === 's3' && folded(path))
    pairs.push(['prefix', [path, pairs.find(([name]) => name === 'prefix')?.[1]].join('/')]);
  // As in ccache and redis-cli, a lone word before the @ is the password.
  const lone = kind === 'redis' && !url.password;
  return {
    kind,
    label: kind === 'folder' ? path : `${scheme}://${url.host}${url.pathname.replace(/\/$/, '')}`,
    tls,
    host: onThisMachine ? '' : url.hostname.replace(/^\[|\]$/g, ''),
    port: url.port ? Number(url.port) : undefined,
    path,
    user: lone ? '' : decoded(url.username),
    password: decoded(lone ? url.username : url.password),
    options: parseOptions(kind, [...pairs, ...more], place),
  };
}

/** URLs are separated by white space, or by a comma where another URL follows. */
export function parseLocations(text: string, place: string): Location[] {
  const urls = text.split(/[\s,]*\s[\s,]*|,(?=[a-z][a-z\d+]*:\/|\/|$)/i).filter(Boolean);
  // The tail of a password with a space or comma in it must not be taken for a folder.
  if (urls.some((url, at) => /^\/.*@/.test(url) && urls.slice(0, at).some((earlier) => earlier.includes('://')))) {
    throw new InputError(`${place} is ambiguous; escape the password, or write the folder as a file:// URL`);
  }
  return urls.map((url, at) => parseLocation(url, urls.length > 1 ? `${place}: URL ${at + 1}` : place));
}

/** The prefix of every name that Kiln stores in a cache, so that other programs can use the same cache. */
export function prefixOf({ options }: Location): string {
  return options.prefix ? `${options.prefix}/kiln/` : 'kiln/';
}
