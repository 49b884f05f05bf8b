import type { Command } from 'commander';

/** Any other first word names a compiler. Each command's file is loaded only when it may be needed. */
export const COMMANDS = new Map<string, () => Promise<{ register(program: Command): void }>>([
  ['run', () => import('./run.ts')],
  ['env', () => import('./env.ts')],
  ['build', () => import('./build.ts')],
  ['inspect', () => import('./inspect.ts')],
  ['check', () => import('./check.ts')],
  ['exec', () => import('./exec.ts')],
  ['miopen', () => import('./miopen.ts')],
  ['toolchain', () => import('./toolchain.ts')],
  ['why', () => import('./why.ts')],
  ['report', () => import('./report.ts')],
  ['stats', () => import('./stats.ts')],
  ['doctor', () => import('./doctor.ts')],
  ['cache', () => import('./cache.ts')],
  ['server', () => import('./server.ts')],
  ['completion', () => import('./completion.ts')],
  ['_python-step', () => import('./python-step.ts')],
]);
