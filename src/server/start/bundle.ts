// The code of the server's processes. scripts/build.mjs makes one script of it, which code-cache.ts runs.
export const server = (): Promise<unknown> => import('../main.ts');
export const worker = (): Promise<unknown> => import('../worker.ts');
