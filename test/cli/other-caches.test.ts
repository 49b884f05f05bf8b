// Kiln under the names ccache and sccache.
import fs from 'node:fs';
import { expect, test } from 'vitest';
import { Launcher } from '../support/launcher.ts';
import { KILN } from '../support/paths.ts';

function named(name, files = {}) {
  const p = new Launcher({ 'a.c': 'int a;\n', ...files });
  p.forgetToolDigests();
  fs.mkdirSync(`${p.base}/bin`);
  fs.symlinkSync(KILN, `${p.base}/bin/${name}`);
  Object.assign(p.env, {
    PATH: `${p.base}/bin:${p.env.PATH}`,
    CCACHE_DIR: `${p.base}/theirs`,
    SCCACHE_DIR: `${p.base}/theirs`,
  });
  const call = async (args, env) => {
    const result = await p.run(`${name} ${args}`, { env });
    expect(result.status, result.stderr).toBe(0);
    return result.stdout;
  };
  return [p, call];
}

test('as ccache, it answers what a CI action asks, and never shrinks the store', async () => {
  const [p, ccache] = named('ccache');
  expect(await ccache('--version')).toMatch(/^ccache version 4\.\d+\.\d+\n.*Kernel Kiln/);
  expect(await ccache('--help')).toContain('--verbose');
  expect(await ccache('-z -s -v')).toMatch(/Files:.+\b0\b/);
  for (const args of ['gcc -c a.c', 'sloppiness=time_macros gcc -c a.c']) await ccache(args);
  const shrunk = await p.run('ccache --set-config=cache_dir=/elsewhere -M1k -cC --evict-older-than 0s');
  expect(shrunk).toMatchObject({
    status: 0,
    stderr: expect.stringMatching(/KILN_DIR.*\n.*KILN_MAX_SIZE.*\n.*nothing/),
  });
  await ccache('gcc -c a.c');
  expect(JSON.parse(await ccache('--print-stats --format=json'))).toMatchObject({ direct_cache_hit: 2, cache_miss: 1 });
  expect(await ccache('-s')).toMatch(/^ +Hits: +2 \/ 3 \(66\.67%\)$/m);
  expect(await ccache('--get-config cache_dir')).toBe(`${p.store}\n`);
  expect(fs.existsSync(p.env.CCACHE_DIR)).toBe(false);
  expect(await p.run('ccache --trim-dir x')).toMatchObject({
    status: 2,
    stderr: expect.stringContaining('--trim-dir'),
  });
});

test('as sccache, it starts, counts and stops, and passes rustc on', async () => {
  const [p, sccache] = named('sccache', { 'tools/rustc': '#!/bin/sh\ncat\necho "$@"\n' });
  const rustc = await p.run(`sccache ${p.path('tools/rustc')} --version`, { input: 'source\n' });
  expect(rustc.stdout).toBe('source\n--version\n');
  expect(await sccache('--version')).toMatch(/^sccache 0\.\d+\.\d+ /);
  for (const args of ['--start-server', '--zero-stats', 'gcc -c a.c', 'gcc -c a.c']) await sccache(args);
  const { stats, cache_location } = JSON.parse(await sccache('--show-stats --stats-format=json'));
  expect([stats.compile_requests, stats.cache_hits.counts, cache_location]).toEqual([
    2,
    { 'C/C++': 1 },
    `Local disk: "${p.store}"`,
  ]);
  expect(await sccache('--stop-server')).toMatch(/^Cache hits +1$/m);
  expect((await p.json('server status')).running).toBe(false);
});

test('their variables count only under their name', async () => {
  const [p] = named('ccache');
  const how = async (launcher, env, source = 'a.c') => (await p.served(`${launcher}gcc -c ${source}`, { env })).how;
  await how('', {});
  expect(await how('', { CCACHE_DISABLE: '1', SCCACHE_RECACHE: '1' })).toBe('hit');
  expect(await how('ccache ', { CCACHE_DISABLE: '1' })).toBe('disabled');
  expect(await how('ccache disable=true ', {})).toBe('disabled');
  expect(await how('ccache ', { CCACHE_RECACHE: '' })).toBe('miss');
  expect(await how('sccache ', { SCCACHE_RECACHE: '1' })).toBe('miss');
  p.write({ 'b.c': 'int b;\n' });
  expect(await how('ccache ', { CCACHE_READONLY: '1' }, 'b.c')).toBe('miss');
  expect(await how('sccache ', { SCCACHE_LOCAL_RW_MODE: 'READ_ONLY' }, 'b.c')).toBe('miss');
  expect(await how('', {}, 'b.c')).toBe('miss');
});

test('a CMake project that looks for ccache finds Kiln, and hits after a clean', async () => {
  const [p] = named('ccache', {
    'k.cu': '__global__ void k(int *o) { *o = 1; }\n',
    'CMakeLists.txt': `cmake_minimum_required(VERSION 3.18)
project(finder C)
find_program(CACHE_PROGRAM ccache)
set_property(GLOBAL PROPERTY RULE_LAUNCH_COMPILE "\${CACHE_PROGRAM}")
set(CMAKE_CUDA_COMPILER_FORCED ON)
enable_language(CUDA)
add_library(finder OBJECT a.c k.cu)
`,
  });
  for (const command of ['cmake -G Ninja -B build', 'cmake --build build', 'cmake --build build --clean-first'])
    expect((await p.run(command)).status).toBe(0);
  expect(await p.json('stats')).toMatchObject({ misses: 2, hits: 2 });
});
