import { spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { expect, onTestFinished, test, vi } from 'vitest';
import { MiopenProject, versionHeader } from './support.ts';

const LIST = 'Scale.cl,-DN=3 -mcpu=gfx803\nfill.cpp,\nnop.s, -Wa,-defsym,COUNT=1\n';
const ONE = '--arch gfx906 --db db --miopen-version 3.2';
const nops = (...counts) => counts.map((count) => `nop.s,-Wa,-defsym,COUNT=${count}\n`).join('');
/** From an ELF header: the code-object version and the processor's number. */
const described = ({ head }) => [Buffer.from(head, 'hex')[8] + 2, Buffer.from(head, 'hex')[48]];

test('builds all three languages where the installed MIOpen looks, one database for each GPU', async () => {
  const project = new MiopenProject({
    list: LIST,
    'rocm/miopen/include/miopen/version.h': versionHeader(2, 9, 0, '82-rel'),
  });
  expect(await project.build('--rocm rocm --arch gfx801,gfx908 --cus 4,120')).toMatchObject({ status: 0, stderr: '' });
  const folder = `${project.base}/home/.cache/miopen/2.9.0.82-rel`;
  expect(fs.readdirSync(folder)).toEqual(['gfx801_4.ukdb', 'gfx90878.ukdb']);
  const rows = await project.rows(`${folder}/gfx801_4.ukdb`);
  expect(rows.map(({ name, args }) => [name, args])).toEqual([
    ['Scale.cl.o', ' -DN=3 -mcpu=gfx801'],
    ['fill.cpp.o', ' -mcpu=gfx801'],
    ['nop.s.o', ' -Wa,-defsym,COUNT=1 -mcpu=gfx801'],
  ]);
  expect(rows.map(described)).toEqual(Array(3).fill([3, 40]));
  expect((await project.rows(`${folder}/gfx90878.ukdb`)).map(described)).toEqual(Array(3).fill([3, 48]));

  const flags = '-target amdgcn-amd-amdhsa -x cl -O3 -cl-kernel-arg-info -cl-denorms-are-zero -cl-std=CL1.2';
  const llvm = '-mllvm -amdgpu-early-inline-all -mllvm -amdgpu-internalize-symbols -mcode-object-version=3';
  const libraries = '--rocm-device-lib-path=/usr/lib/x86_64-linux-gnu/amdgcn/bitcode';
  await project.run(
    `clang-15 -DN=3 -mcpu=gfx801:xnack+ ${flags} ${llvm} ${libraries} -Ikernels/include kernels/Scale.cl -o plain`,
  );
  expect((await project.run('md5sum plain')).stdout).toContain(rows[0].md5);

  const env = { MIOPEN_SYSTEM_DB_PATH: 'system' };
  expect((await project.build('--miopen-version 2.20 --arch gfx90a:xnack+ --cus 110 --system', { env })).status).toBe(
    0,
  );
  expect(await project.sql('system/gfx90a_xnack6e.kdb', 'PRAGMA journal_mode')).toBe('delete');
  const system = await project.rows('system/gfx90a_xnack6e.kdb');
  expect([system[0].args, described(system[0])]).toEqual([' -DN=3 -mcpu=gfx90a', [4, 63]]);
  expect((await project.kiln(`miopen verify system/gfx90a_xnack6e.kdb ${folder}/gfx90878.ukdb`)).status).toBe(0);
});

test('keeps rows unless told to replace them, and the cache follows headers and includes', async () => {
  const project = new MiopenProject({ list: LIST });
  const hashes = async (flags = '', env = {}) => {
    expect((await project.build(ONE + flags, { env })).status).toBe(0);
    return (await project.rows('db')).map(({ md5 }) => md5);
  };
  const first = await hashes();
  fs.cpSync(project.path('kernels'), project.path('copy'), { recursive: true });
  expect(await hashes(' --replace --kernels copy', { KILN_VERIFY: '1' })).toEqual(first);
  expect(await project.json('stats')).toMatchObject({ hits: 3, misses: 3, bypasses: {} });

  // The new factor.h hides the old one.
  project.write({ 'kernels/factor.h': '#define FACTOR 5\n', 'kernels/asm/body.inc': '.macro body\ns_endpgm\n.endm\n' });
  expect(await hashes()).toEqual(first);
  const second = await hashes(' --replace');
  expect(second.filter((md5) => first.includes(md5))).toEqual([]);
  expect(await hashes(' --replace', { KILN_DISABLE: '1' })).toEqual(second);
  expect(await project.json('stats')).toMatchObject({ hits: 3, misses: 6 });
});

test('reports each failed row and stores the rest; options never reach a shell', async () => {
  const list = `${nops(1)}Scale.cl,-DM=1\nAbsent.cl,-DN=1\nnop.s,-Wa,-defsym,COUNT=2 -I$(touch\${IFS}ran);'a b'\nnop.s,-Wa,-defsym,COUNT=3 -c\n`;
  const project = new MiopenProject({ list });
  const { status, stdout, stderr } = await project.build(`${ONE} --json`);
  expect(status).toBe(1);
  expect(stderr).toMatch(/^list:2: Scale.cl -DM=1 -mcpu=gfx906\n.*undeclared identifier 'N'/m);
  expect(JSON.parse(stdout).databases[0]).toMatchObject({
    stored: 2,
    failed: [
      { line: 2 },
      { line: 3, message: expect.stringContaining('is not under') },
      { line: 5, message: expect.stringContaining('has not been linked') },
    ],
  });
  expect(await project.rows('db')).toHaveLength(2);
  expect(fs.existsSync(project.path('kernels/ran'))).toBe(false);
});

test('a kernel that reads the clock is not cached, and a damaged cache entry is compiled again', async () => {
  const clock = '__kernel void k(__global char* x) { *x = __TIME__[7]; }\n';
  const project = new MiopenProject({ list: `Clock.cl,\n${nops(1)}`, 'kernels/Clock.cl': clock });
  await project.build(ONE);
  const [{ file }] = (await project.json('miopen extract db nop.s --out objects')).extracted;
  const digest = (await project.run(['sha256sum', file])).stdout.slice(0, 64);
  fs.truncateSync(`${project.store}/v1/blobs/${digest.slice(0, 2)}/${digest}`, 9);
  expect((await project.build(`${ONE} --replace`)).status).toBe(0);
  expect(await project.json('stats')).toMatchObject({ hits: 0, misses: 4, notStored: { 'uses the date or time': 2 } });
});

test("takes a log's keys byte for byte, for the chosen GPU", async () => {
  const key = (spaces, gpu) => `${spaces}-Wa,-defsym,COUNT=1  -mcpu=${gpu}`;
  const list = [
    'MIOpen(HIP): Info2 [SQLiteBase] Initializing',
    `MIOpen(HIP): Info2 [LoadBinary] Loading binary for: nop.s ;args: ${key(' ', 'gfx906')}`,
    `MIOpen(HIP): Info2 [LoadBinary] Unable to load binary for: "nop.s.o"; args: ${key('', 'gfx906')}`,
    `MIOpen(HIP): Info2 [LoadBinary] Loading binary for: nop.s.o; args: ${key('', 'gfx900')}`,
  ].join('\r\n');
  const project = new MiopenProject({ list });
  expect((await project.build(ONE)).stdout).toContain('2 stored, 0 kept, 0 failed, 1 for other GPUs');
  expect((await project.rows('db')).map(({ args }) => args)).toEqual([key(' ', 'gfx906'), key('', 'gfx906')]);
  expect(await project.build('--arch gfx908 --db db')).toMatchObject({
    status: 2,
    stderr: expect.stringContaining('none for gfx908'),
  });
});

test("uses the installation's clang-ocl, in the syntax of its age, and caches it", async () => {
  const script = `#!/bin/bash
case "$*" in *-mcode-object-version*) echo "clang: error: unknown argument: '-mcode-object-version=3'" >&2; exit 1;; esac
case "$*" in *' -DN=3 '*+code-object-v3*) ;; *) exit 1;; esac
echo > "\${!#}.orig.bc"
exec clang-15 -target amdgcn-amd-amdhsa -O3 -DFROM_SCRIPT -nogpulib -mcode-object-version=3 "$@"
`;
  const project = new MiopenProject({
    list: 'Own.cl,-DA -D N=3',
    'kernels/Own.cl': '#ifdef FROM_SCRIPT\n__kernel void k(__global int* x) { *x = N; }\n#else\n#error\n#endif\n',
    'rocm/bin/clang-ocl': script,
  });
  for (const db of ['one', 'two']) {
    expect(await project.build(`--rocm rocm --miopen-version 2.9 --arch gfx801 --db ${db}`)).toMatchObject({
      status: 0,
    });
  }
  expect((await project.rows('two')).map(described)).toEqual([[3, 40]]);
  expect(await project.json('stats')).toMatchObject({ hits: 1, misses: 1 });
});

test('writes beside a program that has the database open in WAL mode', async () => {
  const project = new MiopenProject({ list: nops(1) });
  await project.build(ONE);
  const holder = spawn('sqlite3', [project.path('db')]);
  onTestFinished(() => void holder.kill());
  const ask = async (sql) => {
    holder.stdin.write(`${sql}\n`);
    return String((await once(holder.stdout, 'data'))[0]).trim();
  };
  expect(await ask('PRAGMA journal_mode = WAL;')).toBe('wal');
  await ask("UPDATE kern_db SET kernel_args = replace(kernel_args, '=1', '=2'); BEGIN IMMEDIATE; SELECT 1;");
  expect((await project.json('miopen list db')).rows[0].args).toContain('COUNT=2');
  project.write({ list: nops(2, 3) });
  const building = project.build(ONE);
  await ask('.system sleep 1\nCOMMIT; SELECT 1;');
  expect((await building).stdout).toContain('1 stored, 1 kept');
  expect(await ask('SELECT count(*) FROM kern_db;')).toBe('2');
  expect(await project.sql('db', 'PRAGMA journal_mode')).toBe('wal');
});

test.each(['SIGINT', 'SIGKILL'])('%s leaves a valid database with the finished rows', async (signal) => {
  const slow = '#!/bin/sh\ncase "$*" in *COUNT=2*) exec sleep 600;; esac\nexec clang-15 "$@"\n';
  const project = new MiopenProject({ list: nops(1, 2), clang: slow });
  const building = project.build(`${ONE} --compiler ./clang`, { env: { KILN_JOBS: '2' } });
  const count = async () => expect(await project.sql('db', 'SELECT count(*) FROM kern_db')).toBe('1');
  await vi.waitFor(count, { timeout: 60_000, interval: 200 });
  building.child.kill(signal);
  expect((await building).status).toBe(signal === 'SIGINT' ? 130 : signal);
  expect(await project.rows('db')).toHaveLength(1);
});

test('bad requests are refused, and nothing is written', async () => {
  const project = new MiopenProject({ list: nops(1), notes: 'Not a database, but long enough to be taken for one.' });
  await project.sql('other', 'CREATE TABLE mine (x)');
  const before = [fs.readdirSync(project.root), project.read('other', 'hex'), project.read('notes')];
  for (const [flags, message] of [
    ['--arch sm_90 --db db', 'not an AMD GPU'],
    ['--arch gfx906,gfx908 --db db', 'name a folder'],
    ['--arch gfx906 --db out/', '--cus N'],
    ['--arch gfx906 --cus 4 --rocm kernels', '--miopen-version'],
    ['--arch gfx906 --db db --miopen-version 6.2', "not ROCm's"],
    ['--arch gfx906 --db db --kernels absent', 'not a folder'],
    ['--arch gfx906 --db notes', 'cannot open'],
    ['--arch gfx906 --db other', 'cannot open'],
  ]) {
    expect(await project.build(flags)).toMatchObject({ status: 2, stderr: expect.stringContaining(message) });
  }
  expect([fs.readdirSync(project.root), project.read('other', 'hex'), project.read('notes')]).toEqual(before);
});
