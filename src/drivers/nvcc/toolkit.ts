// Which CUDA toolkit a plan belongs to, and whether KILN_VERIFY has caught it out on this machine.
import fs from 'node:fs';
import { type Digest, digestOf, digestOfRecord, isDigest } from '../../base/digest.ts';
import { makeFolder, readIfPresent, statOf } from '../../base/files.ts';
import { findProgram } from '../../base/programs.ts';
import type { Session } from '../../engine/session.ts';
import type { Store } from '../../store/store.ts';
import type { NvccPlan } from './plan.ts';

/** The CUDA versions whose front ends, split and parked, were compared with plain nvcc before the release (CONTRIBUTING.md). */
export const COMPARED_TOOLKITS = ['12.0', '12.1', '12.2', '12.4', '12.6', '12.8', '12.9', '13.0', '13.1', '13.2'];

/** A toolkit that is not among those. Kiln compares it by itself (optimise/new-toolkit/). */
export interface NewToolkit {
  /** Of the contents of cudafe++ and cicc. */
  fingerprint: Digest;
  isRevoked: boolean;
}

/** The CUDA version, as in `13.0`. */
export function versionOf({ commands }: NvccPlan): string {
  const args = commands.flatMap(({ argv }) => argv);
  return ['MAJOR', 'MINOR']
    .map((part) => args.find((arg) => arg.startsWith(`-D__CUDACC_VER_${part}__=`))?.split('=')[1])
    .join('.');
}

/** It has a fingerprint on each line. Unlike an entry, it is never evicted. */
const revokedList = (store: Store): string => `${store.root}/revoked-toolkits`;

const revoked = (store: Store): string =>
  statOf(revokedList(store)) ? String(readIfPresent(revokedList(store)) ?? '') : '';

/** The conditional input `revocations`, on which each whole result of a new toolkit depends. */
export const revocationsIn = (store: Store): Digest => digestOf(revoked(store));

export function revoke(store: Store, fingerprint: Digest): void {
  if (!isDigest(fingerprint) || revoked(store).includes(fingerprint)) return;
  makeFolder(store.root);
  fs.appendFileSync(revokedList(store), `${fingerprint}\n`);
}

export function newToolkitOf({ engine, resolver }: Session, plan: NvccPlan): NewToolkit | undefined {
  const { env, commands } = plan;
  const hasFrontEnd = commands.some(({ role }) => role === 'cudafe' || role === 'cicc');
  if (!hasFrontEnd || COMPARED_TOOLKITS.includes(versionOf(plan))) return undefined;
  const tools = ['cudafe++', env.CICC_PATH ? `${env.CICC_PATH}/cicc` : 'cicc'];
  const files = tools.map((tool) => findProgram(tool, env, resolver.cwd) ?? tool);
  const fingerprint = digestOfRecord(files.map((file) => resolver.valueOf('file', resolver.mask(file))));
  return { fingerprint, isRevoked: revoked(engine.store).includes(fingerprint) };
}
