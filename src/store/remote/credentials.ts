// Decides which server gets KILN_REMOTE_PASSWORD, KILN_REMOTE_TOKEN and KILN_EXECUTOR_TOKEN.
import { loadSettings } from '../../base/config.ts';
import { attempt } from '../../base/errors.ts';
import type { Environment } from '../../base/files.ts';
import { type SettingName, type Settings, variableOf } from '../../base/settings.ts';
import { type Location, parseLocations } from './location.ts';
import { SECRET_NAME } from './variables.ts';

/** A setting that is set but not used for any server. */
export interface Unused {
  problem: string;
  cure: string;
}

export interface Remotes {
  /** Nearest first. */
  locations: Location[];
  /** Caches and credentials that are set but left out, for `kiln doctor`. */
  unused: Unused[];
}

interface Credential {
  setting: 'remote_password' | 'remote_token';
  /** The URL option that asks for the credential, or declines it. */
  option: 'use_password' | 'use_token';
  /** Describes the caches that `fits` accepts, for messages. */
  takers: string;
  fits(location: Location): boolean;
  apply(location: Location, secret: string): Location;
}

/** The password comes first: a cache that gets it no longer fits the token. */
const CREDENTIALS: Credential[] = [
  {
    setting: 'remote_password',
    option: 'use_password',
    takers: 'Redis cache, or HTTP cache with a user,',
    fits: ({ kind, user }) => kind === 'redis' || (kind === 'http' && user !== ''),
    apply: (location, password) => ({ ...location, password }),
  },
  {
    setting: 'remote_token',
    option: 'use_token',
    takers: 'HTTP or gRPC cache',
    fits: ({ kind }) => kind === 'http' || kind === 'reapi',
    apply: (location, token) => ({ ...location, options: { ...location.options, token } }),
  },
];

const serverOf = ({ kind, tls, host, port, path }: Location): string => JSON.stringify([kind, tls, host || path, port]);

function hasSecretHeader({ options }: Location): boolean {
  const names = (options.header ?? []).map((header) => header.split(/[:=]/, 1)[0] ?? '');
  return names.some((name) => SECRET_NAME.test(name) || /authorization|cookie/i.test(name));
}

/** The caches whose URLs ask for the credential or, if none asks, all that could use it. */
function candidates(locations: Location[], { option, fits }: Credential): Location[] {
  const open = locations.filter((one) => fits(one) && !one.password && !one.options.token);
  if (locations.some(({ options }) => options[option])) return open.filter(({ options }) => options[option]);
  return open.filter((one) => one.options[option] !== false && !hasSecretHeader(one));
}

/**
 * The URLs that config.toml gives beside a secret, when the secret comes from that file and the environment
 * overrides the URLs. The secret is meant for those servers only.
 */
function overriddenUrls(setting: 'remote' | 'executor', secret: SettingName, env: Environment): Location[] | undefined {
  if (!env[variableOf(setting)] || env[variableOf(secret)]) return undefined;
  const urls = loadSettings({ HOME: env.HOME, XDG_CONFIG_HOME: env.XDG_CONFIG_HOME }, '/')[setting];
  if (urls === undefined || urls.trim() === 'none') return undefined;
  // An overridden setting is not validated. One that is not valid names no server.
  return attempt(() => parseLocations(urls, 'config.toml')) ?? [];
}

function recipients(locations: Location[], credential: Credential, env: Environment): Location[] | Unused {
  const { setting, option, takers } = credential;
  const found = candidates(locations, credential);
  const [first] = found;
  if (!first) {
    const problem = `KILN_REMOTE has no ${takers} that needs it`;
    return { problem, cure: `unset it, or list its cache in KILN_REMOTE with ?${option} and no password or token` };
  }
  if (first.options[option]) return found;
  const cure = `add ?${option} to the URL of the cache that it is for`;
  const servers = new Set(found.map(serverOf));
  if (servers.size > 1) return { problem: `it could be for ${found.map(({ label }) => label).join(' or ')}`, cure };
  const overridden = overriddenUrls('remote', setting, env);
  const meant = overridden && recipients(overridden, credential, {});
  if (meant && !(Array.isArray(meant) && meant.some((one) => servers.has(serverOf(one)))))
    return { problem: `config.toml sets it for another cache than ${first.label}`, cure };
  return found;
}

/** False when the token is config.toml's, and KILN_EXECUTOR replaces that file's build farm with another server. */
export function executorTokenIsFor(farm: Location, env: Environment): boolean {
  return overriddenUrls('executor', 'executor_token', env)?.some((one) => serverOf(one) === serverOf(farm)) ?? true;
}

/** `listed` are the caches of KILN_REMOTE. Those inherited from sccache or ccache get neither setting. */
export function withCredentials(listed: Location[], settings: Settings, env: Environment): Remotes {
  let locations = listed;
  const unused: Unused[] = [];
  for (const credential of CREDENTIALS) {
    const secret = settings[credential.setting];
    if (!secret) continue;
    const chosen = recipients(locations, credential, env);
    if (Array.isArray(chosen))
      locations = locations.map((one) => (chosen.includes(one) ? credential.apply(one, secret) : one));
    else unused.push({ ...chosen, problem: `${variableOf(credential.setting)} is not used: ${chosen.problem}` });
  }
  return { locations, unused };
}
