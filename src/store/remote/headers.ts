import type { Location } from './location.ts';

/** The credentials and other headers that go with every HTTP or gRPC request. */
export function headersOf({ user, password, options }: Location): Record<string, string> {
  const headers: Record<string, string> = {};
  if (options.token) headers.authorization = `Bearer ${options.token}`;
  else if (user || password) headers.authorization = `Basic ${Buffer.from(`${user}:${password}`).toString('base64')}`;
  for (const header of options.header ?? []) {
    const [, name = '', value = ''] = /^([\w-]+). *(.*)/.exec(header) ?? [];
    headers[name.toLowerCase()] = value;
  }
  return headers;
}
