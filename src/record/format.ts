// The records of calls, version 1. The server needs only the types, and so never loads the schemas.
import * as v from 'valibot';

const amount = v.pipe(v.number(), v.minValue(0), v.maxValue(Number.MAX_SAFE_INTEGER));
const text = v.optional(v.string());

/** src/report/wording.ts says what each kind means. */
const CAUSE = v.object({
  kind: v.picklist([
    ...(['source', 'header', 'input', 'appeared', 'link', 'listing', 'time', 'tool'] as const),
    ...(['flag', 'variable', 'setting', 'folder', 'processor', 'key'] as const),
    ...(['path', 'display', 'unit', 'architectures'] as const),
    ...(['new', 'evicted', 'displaced', 'refused', 'unstored', 'bypass', 'failed'] as const),
    ...(['upstream', 'options', 'positions', 'unchecked', 'always'] as const),
  ]),
  /** An absolute path, a name or a reason. */
  subject: text,
  change: v.optional(v.picklist(['added', 'removed', 'changed'])),
  from: text,
  to: text,
  detail: text,
  /** For a `path`: false unless the outputs were seen to hold it. */
  inOutput: v.optional(v.boolean()),
});

/** An `unused` one was compiled only to get its errors and warnings. */
const DECLARATION = v.object({
  name: v.string(),
  file: v.string(),
  change: v.picklist(['added', 'removed', 'changed']),
  unused: v.optional(v.boolean()),
});

const STEP = v.object({
  /** The role, then perhaps a space and the architecture. */
  name: v.string(),
  where: v.picklist(['local', 'farm', 'store', 'shared']),
  /** Milliseconds since 1970. */
  at: amount,
  ms: amount,
  cpuMs: v.optional(amount),
  savedMs: v.optional(amount),
  /** Set if it resumed a parked front end: the CPU time of the headers, which an earlier call parsed. */
  skippedMs: v.optional(amount),
  peakBytes: v.optional(amount),
  worker: text,
  sentBytes: v.optional(amount),
  receivedBytes: v.optional(amount),
  /** The indexes of the call's earlier steps whose outputs this step read. */
  after: v.optional(v.array(amount)),
  causes: v.optional(v.array(CAUSE)),
});

const OPTIMISATION_OFF = v.object({ optimisation: v.string(), reason: v.string(), steps: v.array(v.string()) });

/** The run of a build tool that made the call. Without a tool, the terminal session. */
const ORIGIN = v.object({
  id: v.string(),
  tool: text,
  /** Names a `kiln run`. */
  run: text,
  /** The ids of the build tool, else the client, and of its ancestors below any interactive shell. Nearest first. */
  ancestors: v.optional(v.array(v.string())),
  /** How many of them may have issued the command: those up to the first that does more than pass a command on. */
  callers: v.optional(amount),
  /** Set when another compiler cache started the client. */
  cacheInFront: text,
});

export const CALL = v.object({
  /** A later record with the same id replaces an earlier one. */
  id: v.string(),
  /** `output`: a product of `kiln build` that needed no step. `product`: one that was put together from `parts`. */
  kind: v.picklist(['compile', 'link', 'archive', 'embed', 'exec', 'kernel', 'output', 'product']),
  origin: ORIGIN,
  at: amount,
  ms: amount,
  cwd: v.string(),
  outcome: v.picklist(['hit', 'partial', 'miss', 'failed', 'bypass']),
  /** Set for a bypass or failure that only probed the compiler (command/probes.ts). */
  probe: v.optional(v.boolean()),
  /** Absolute paths. */
  source: text,
  outputs: v.array(v.string()),
  parts: v.optional(v.array(v.string())),
  /** The command and the messages are left out for a hit. */
  command: text,
  messages: text,
  causes: v.array(CAUSE),
  /** The number of causes left out because the record was full. */
  moreCauses: v.optional(amount),
  /** The first few declarations whose change made steps run. */
  declarations: v.optional(v.array(DECLARATION)),
  /** Set if this output had no earlier compile: the other output whose compile the causes are relative to. */
  comparedWith: text,
  notStored: text,
  /** Why a GPU compile ran as one step. */
  notSplit: text,
  optimisationsOff: v.optional(v.array(OPTIMISATION_OFF)),
  /** What the plain tool would have spent, less all that Kiln spent. Older records lack it. */
  savedMs: v.optional(v.pipe(v.number(), v.finite())),
  steps: v.array(STEP),
});

export type Cause = v.InferOutput<typeof CAUSE>;
export type ChangedDeclaration = v.InferOutput<typeof DECLARATION>;
export type OptimisationOff = v.InferOutput<typeof OPTIMISATION_OFF>;
export type RecordedStep = v.InferOutput<typeof STEP>;
export type RecordedCall = v.InferOutput<typeof CALL>;
export type Origin = RecordedCall['origin'];
export type Where = RecordedStep['where'];
