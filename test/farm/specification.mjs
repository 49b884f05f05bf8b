// The API's own definition, from Debian's package, as an oracle that shares nothing with Kiln's declarations.
import fs from 'node:fs';
import path from 'node:path';
import protobuf from 'protobufjs';
import { BAZEL } from '../remote/servers.mjs';

const FOLDERS = [
  `${BAZEL}/third_party/remoteapis`,
  `${BAZEL}/third_party/googleapis`,
  path.resolve(import.meta.dirname, '../../node_modules/protobufjs'),
];

const root = new protobuf.Root();
root.resolvePath = (_, name) => FOLDERS.map((folder) => `${folder}/${name}`).find(fs.existsSync) ?? name;
root.loadSync([
  'build/bazel/remote/execution/v2/remote_execution.proto',
  'google/bytestream/bytestream.proto',
  'google/rpc/error_details.proto',
]);

export function decoded(name, bytes) {
  const type = root.lookupType(name);
  return type.toObject(type.decode(bytes), { longs: Number, arrays: true });
}

export function encoded(name, message) {
  const type = root.lookupType(name);
  return Buffer.from(type.encode(type.fromObject(message)).finish());
}

/** Every call of the services that a client uses, by its name. */
export const CALLS = Object.fromEntries(
  ['Execution', 'ActionCache', 'ContentAddressableStorage', 'Capabilities', 'ByteStream', 'Operations']
    .map((name) => root.lookupService(name))
    .flatMap((service) =>
      service.methodsArray
        .map((method) => method.resolve())
        .map(({ name, resolvedRequestType, resolvedResponseType }) => [
          name,
          {
            path: `/${service.fullName.slice(1)}/${name}`,
            request: resolvedRequestType.fullName,
            reply: resolvedResponseType.fullName,
          },
        ]),
    ),
);
