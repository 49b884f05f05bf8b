// The part of the Remote Execution API, version 2, that Kiln speaks. Only field numbers and types reach the wire.
import protobuf from 'protobufjs/light.js';

export interface BlobId {
  hash: string;
  sizeBytes: number;
}

export interface Packed {
  typeUrl: string;
  value: Buffer;
}

export interface Status {
  code: number;
  message: string;
  details: Packed[];
}

export interface ActionResult {
  outputFiles: { path: string; digest: BlobId | null; isExecutable: boolean; contents: Buffer }[];
  exitCode: number;
  stdoutRaw: Buffer;
  stdoutDigest: BlobId | null;
  stderrRaw: Buffer;
  stderrDigest: BlobId | null;
  executionMetadata: { worker: string } | null;
}

/** What Kiln reads. An absent message is null; any other absent field is zero or empty. */
export interface Replies {
  Empty: object;
  Status: Status;
  RetryInfo: { delay: { seconds: number; nanos: number } | null };
  Capabilities: {
    cache: { digestFunctions: number[]; maxBatchBytes: number } | null;
    execution: { digestFunction: number; enabled: boolean; digestFunctions: number[] } | null;
    lowVersion: { major: number; minor: number } | null;
    highVersion: { major: number; minor: number } | null;
  };
  Missing: { digests: BlobId[] };
  Updated: { responses: { status: Status | null }[] };
  BatchRead: { responses: { digest: BlobId | null; data: Buffer; status: Status | null }[] };
  Read: { data: Buffer };
  Written: { committedSize: number };
  ActionResult: ActionResult;
  Operation: { name: string; metadata: Packed | null; done: boolean; error: Status | null; response: Packed | null };
  Progress: { stage: number };
  Executed: { result: ActionResult | null; status: Status | null };
}

export const SHA256 = 1;
export const STAGE_QUEUED = 2;

/** Each field is "NUMBER NAME TYPE", with [] after a repeated type. */
const MESSAGES = {
  Empty: [],
  Digest: ['1 hash string', '2 sizeBytes int64'],
  Packed: ['1 typeUrl string', '2 value bytes'],
  Status: ['1 code int32', '2 message string', '3 details Packed[]'],
  Duration: ['1 seconds int64', '2 nanos int32'],
  RetryInfo: ['1 delay Duration'],
  Named: ['1 name string'],
  Pair: ['1 name string', '2 value string'],
  RequestMetadata: [
    ...['1 tool Pair', '2 actionId string', '3 invocationId string', '4 correlatedId string'],
    ...['5 mnemonic string', '6 target string'],
  ],

  Version: ['1 major int32', '2 minor int32'],
  CacheCapabilities: ['1 digestFunctions int32[]', '4 maxBatchBytes int64'],
  ExecutionCapabilities: ['1 digestFunction int32', '2 enabled bool', '5 digestFunctions int32[]'],
  Capabilities: [
    ...['1 cache CacheCapabilities', '2 execution ExecutionCapabilities'],
    ...['4 lowVersion Version', '5 highVersion Version'],
  ],

  FindMissing: ['1 instance string', '2 digests Digest[]', '3 digestFunction int32'],
  Missing: ['2 digests Digest[]'],
  Content: ['1 digest Digest', '2 data bytes', '3 status Status'],
  Update: ['1 instance string', '2 requests Content[]', '5 digestFunction int32'],
  UpdateStatus: ['1 digest Digest', '2 status Status'],
  Updated: ['1 responses UpdateStatus[]'],
  ReadBatch: ['1 instance string', '2 digests Digest[]', '4 digestFunction int32'],
  BatchRead: ['1 responses Content[]'],
  ReadStream: ['1 resource string'],
  Read: ['10 data bytes'],
  Write: ['1 resource string', '2 offset int64', '3 finish bool', '10 data bytes'],
  Written: ['1 committedSize int64'],

  FileNode: ['1 name string', '2 digest Digest', '4 isExecutable bool'],
  DirectoryNode: ['1 name string', '2 digest Digest'],
  Directory: ['1 files FileNode[]', '2 directories DirectoryNode[]'],
  Platform: ['1 properties Pair[]'],
  Command: ['1 arguments string[]', '3 outputFiles string[]', '5 platform Platform', '7 outputPaths string[]'],
  Action: ['1 command Digest', '2 inputRoot Digest', '7 doNotCache bool', '10 platform Platform'],
  OutputFile: ['1 path string', '2 digest Digest', '4 isExecutable bool', '5 contents bytes'],
  ExecutionMetadata: ['1 worker string'],
  ActionResult: [
    ...['2 outputFiles OutputFile[]', '4 exitCode int32', '5 stdoutRaw bytes', '6 stdoutDigest Digest'],
    ...['7 stderrRaw bytes', '8 stderrDigest Digest', '9 executionMetadata ExecutionMetadata'],
  ],
  GetResult: ['1 instance string', '2 action Digest', '5 inlineOutputs string[]', '6 digestFunction int32'],
  UpdateResult: ['1 instance string', '2 action Digest', '3 result ActionResult', '5 digestFunction int32'],

  Execute: ['1 instance string', '3 skipCacheLookup bool', '6 action Digest', '9 digestFunction int32'],
  Operation: ['1 name string', '2 metadata Packed', '3 done bool', '4 error Status', '5 response Packed'],
  Progress: ['1 stage int32'],
  Executed: ['1 result ActionResult', '3 status Status'],
};

export type MessageName = keyof typeof MESSAGES;

const root = new protobuf.Root();
for (const [name, fields] of Object.entries(MESSAGES)) {
  const type = new protobuf.Type(name);
  for (const [id, field = '', kind = ''] of fields.map((text) => text.split(' '))) {
    const rule = kind.endsWith('[]') ? 'repeated' : undefined;
    type.add(new protobuf.Field(field, Number(id), kind.replace('[]', ''), rule));
  }
  root.add(type);
}

/** The canonical form, from which digests are made, has no field that holds its default. */
function withoutDefaults(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(withoutDefaults);
  if (typeof value !== 'object' || value instanceof Uint8Array) return value;
  const set = Object.entries(value ?? {}).filter(([, item]) => item && item.length !== 0);
  return Object.fromEntries(set.map(([name, item]) => [name, withoutDefaults(item)]));
}

export function encode(name: MessageName, message: object): Buffer {
  const bytes = root
    .lookupType(name)
    .encode(withoutDefaults(message) as object)
    .finish();
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
}

export function decode<Name extends keyof Replies>(name: Name, bytes: Buffer): Replies[Name] {
  const type = root.lookupType(name);
  return type.toObject(type.decode(bytes), { longs: Number, defaults: true, arrays: true }) as Replies[Name];
}
