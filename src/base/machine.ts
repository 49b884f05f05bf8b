// What this machine, its affinity mask and its cgroups allow.
import fs from 'node:fs';
import os from 'node:os';
import { digestOfRecord } from './digest.ts';
import { ancestors, listIfPresent, readIfPresent, statOf } from './files.ts';
import { childrenOf, readProc, statFields } from './processes.ts';

type Read = (file: string) => string | undefined;

const readText: Read = (file) => readIfPresent(file)?.toString();

/** This process's cgroup and those above it, for cgroup v2 and for one v1 controller. */
function* cgroups(controller: string, read: Read): Generator<string> {
  for (const line of (read('/proc/self/cgroup') ?? '').split('\n')) {
    const [, controllers, group] = /^\d+:([^:]*):(\/.*)$/.exec(line) ?? [];
    if (group === undefined || (controllers && !controllers.split(',').includes(controller))) continue;
    for (const folder of ancestors(group))
      yield `/sys/fs/cgroup${controllers ? `/${controller}` : ''}${folder.replace(/\/$/, '')}`;
  }
}

export function allowedCores(read = readText, affinity = os.availableParallelism()): number {
  let cores = affinity;
  for (const folder of cgroups('cpu', read)) {
    const v1 = (): string => `${read(`${folder}/cpu.cfs_quota_us`)} ${read(`${folder}/cpu.cfs_period_us`)}`;
    const [quota = 0, period = 0] = (read(`${folder}/cpu.max`) ?? v1()).trim().split(/\s+/).map(Number);
    if (quota > 0 && period > 0) cores = Math.min(cores, Math.ceil(quota / period));
  }
  return cores;
}

/** The memory of the machine, and of each cgroup that has less. Processes under one limit find the same `id` for it. */
export function memoryLimits(read = readText, installed = os.totalmem()): { id: string; size: number }[] {
  const limits = [{ id: 'machine', size: installed }];
  for (const folder of cgroups('memory', read)) {
    const names = ['memory.max', 'memory.high', 'memory.limit_in_bytes'];
    const size = Math.min(...names.map((name) => Number(read(`${folder}/${name}`)) || installed));
    // Containers see a cgroup under different paths.
    if (size < installed) limits.push({ id: `cgroup ${statOf(folder)?.ino}`, size });
  }
  return limits;
}

/** The share of the machine's memory that programs could still take without swapping. */
export function availableMemoryShare(): number {
  const [total, available] = ['MemTotal', 'MemAvailable'].map((name) =>
    Number(new RegExp(`^${name}:\\s*(\\d+)`, 'm').exec(readText('/proc/meminfo') ?? '')?.[1]),
  );
  return (available ?? 1) / (total ?? 1);
}

/** The cores that a process may run on. If it has ended, gives this process's core count. */
export function affinityOf(pid: number): { mask: string; count: number } {
  const mask = /^Cpus_allowed:\s*(\S+)/m.exec(readProc(pid, 'status'))?.[1];
  if (!mask) return { mask: '', count: os.availableParallelism() };
  const allowed = BigInt(`0x${mask.replaceAll(',', '')}`);
  // The mask also has bits for cores that are offline or could be plugged in.
  const online = (readText('/sys/devices/system/cpu/online') ?? `0-${os.cpus().length - 1}`).split(',');
  let count = 0;
  for (const [first = 0, last = first] of online.map((range) => range.split('-').map(Number))) {
    for (let core = first; core <= last; core++) count += Number((allowed >> BigInt(core)) & 1n);
  }
  return { mask, count: count || os.availableParallelism() };
}

/** The leader and its descendants. On kernels that do not list children, the members of its process group. */
export function processTree(leader: number): string[] {
  if (readText(`/proc/self/task/${process.pid}/children`) === undefined) {
    return listIfPresent('/proc').filter((pid) => /^\d+$/.test(pid) && Number(statFields(pid)[2]) === leader);
  }
  const pids = [String(leader)];
  for (const pid of pids) pids.push(...childrenOf(pid));
  return pids;
}

export const residentBytesOf = (pid: number | string): number => (Number(statFields(pid)[21]) || 0) * pageBytes();

/** The resident memory of a process group. */
export function residentBytes(leader: number): number {
  return processTree(leader).reduce((sum, pid) => sum + residentBytesOf(pid), 0);
}

let page: number | undefined;

function pageBytes(): number {
  page ??= Number(/KernelPageSize:\s*(\d+)/.exec(readText('/proc/self/smaps') ?? '')?.[1] ?? 4) * 1024;
  return page;
}

let processor: string | undefined;

/** Everything that `-march=native` can depend on. */
export function processorId(): string {
  processor ??= digestOfRecord([
    ...new Set(
      fs
        .readFileSync('/proc/cpuinfo', 'utf8')
        .match(/^(vendor_id|cpu family|model|stepping|cache size|flags|Features|CPU ).*/gm),
    ),
  ]);
  return processor;
}
