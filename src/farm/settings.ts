// The build farm that a request's settings name.
import { InputError } from '../base/errors.ts';
import type { Environment } from '../base/files.ts';
import { type Settings, usesFarm } from '../base/settings.ts';
import { executorTokenIsFor } from '../store/remote/credentials.ts';
import { type Location, parseLocation } from '../store/remote/location.ts';

export interface Property {
  name: string;
  value: string;
}

export interface FarmSettings {
  location: Location;
  platform: Property[];
  /** Use the worker's copies of large programs and libraries, verified there by checksum, and do not upload them. */
  workerTools: boolean;
  /** How long a call or a transfer may go without progress. */
  timeoutMs: number;
}

/** Parses comma-separated NAME=VALUE pairs. A comma that is not followed by `NAME=` is part of the value. */
export function parsePlatform(text: string): Property[] {
  const pairs = text.split(/,\s*(?=[\w.:-]+=|$)/).filter((pair) => pair.trim());
  return pairs.map((pair) => {
    const [, name, value = ''] = /^\s*([\w.:-]+)=(.*)$/s.exec(pair) ?? [];
    if (!name) throw new InputError('KILN_EXECUTOR_PLATFORM is not valid; write NAME=VALUE pairs, separated by commas');
    return { name, value: value.trim() };
  });
}

export function farmSettingsOf(settings: Settings, env: Environment): FarmSettings | undefined {
  const { executor, executor_token: token, executor_image: image } = settings;
  if (!usesFarm(settings)) return undefined;
  const place = env.KILN_EXECUTOR ? 'KILN_EXECUTOR' : '~/.config/kiln/config.toml: executor';
  const url = executor?.trim() ?? '';
  if (!/^grpcs?:\/\//i.test(url))
    throw new InputError(`${place} is not the URL of a build farm; write grpc://HOST:PORT or grpcs://HOST:PORT`);
  const location = parseLocation(url, place);
  if (token && !location.password && executorTokenIsFor(location, env)) location.options.token ??= token;
  const platform = parsePlatform(settings.executor_platform ?? '');
  if (image) platform.push({ name: 'container-image', value: image.includes('://') ? image : `docker://${image}` });
  const workerTools = (settings.executor_tools ?? (image ? 'worker' : 'send')) === 'worker';
  return { location, platform, workerTools, timeoutMs: settings.executor_timeout };
}
