import fs from 'node:fs';
import { expect, test } from 'vitest';
import { MiopenProject } from './support.ts';

/** Makes a database without Kiln. Each row is a name, a key, a code file and a Python statement that may spoil it. */
const WRITER = `
import bz2, hashlib, json, sqlite3, sys
db = sqlite3.connect(sys.argv[1])
db.execute("CREATE TABLE kern_db (id INTEGER PRIMARY KEY, kernel_name, kernel_args, kernel_blob, kernel_hash, uncompressed_size)")
for name, args, file, change in json.loads(sys.argv[2]):
    code = open(file, "rb").read()
    blob, md5, size = bz2.compress(code), hashlib.md5(code).hexdigest(), len(code)
    exec(change)
    db.execute("INSERT INTO kern_db VALUES (NULL, ?, ?, ?, ?, ?)", (name, args, blob, md5, size))
db.commit()
`;
const KEY = ' -mcpu=gfx906';

async function projectWith(databases) {
  const project = new MiopenProject({ text: 'text', 'big.s': '.text\ns_endpgm\n.data\n.fill 24000000, 1, 7\n' });
  for (const count of [1, 2]) {
    const flags = `-mcpu=gfx906 -Ikernels/asm -Wa,-defsym,COUNT=${count}`;
    await project.run(`clang-15 -target amdgcn--amdhsa ${flags} kernels/nop.s -o code${count}`);
  }
  for (const [file, rows] of Object.entries(databases)) await write(project, file, rows);
  return project;
}

async function write(project, file, rows) {
  expect(await project.run(['python3', '-c', WRITER, file, JSON.stringify(rows)])).toMatchObject({ status: 0 });
}

test('verify names each bad row and its fault', async () => {
  const faults = [
    [KEY, 'code1', 'md5 = "0" * 32', 'MD5'],
    [KEY, 'code1', 'size -= 1', 'does not unpack'],
    [KEY, 'code1', 'size += 1', 'does not unpack'],
    [KEY, 'code1', 'size = 1 << 40', 'past the limit'],
    [KEY, 'code1', 'blob = blob[:50]', 'does not unpack'],
    [KEY, 'code1', 'blob = b""', 'does not unpack'],
    [KEY, 'text', '', 'not an AMD code object'],
    [' -mcpu=gfx900', 'code1', '', 'built for gfx906, not gfx900'],
    [`${KEY} `, 'code1', '', 'never found'],
  ];
  const project = await projectWith({
    db: [
      ['packed.s.o', KEY, 'code1', ''],
      ['raw.s.o', `${KEY}:xnack-`, 'code1', 'blob, size = code, 0'],
      ...faults.map((fault, at) => [`${at}.s.o`, ...fault.slice(0, 3)]),
    ],
    'gfx90a6e.ukdb': [['a.s.o', KEY, 'code1', '']],
  });
  const { status, stdout } = await project.kiln('miopen verify db gfx90a6e.ukdb --json');
  expect(status).toBe(1);
  expect(JSON.parse(stdout).databases).toMatchObject([
    { rows: 11, problems: faults.map((fault, at) => ({ id: at + 3, message: expect.stringContaining(fault[3]) })) },
    { problems: [{ message: expect.stringContaining('not gfx90a') }] },
  ]);
  expect((await project.kiln('miopen verify gfx90a6e.ukdb --arch gfx906')).status).toBe(0);
  for (const file of ['absent', 'code1']) expect((await project.kiln(`miopen verify ${file}`)).status).toBe(2);
  expect(fs.existsSync(project.path('absent'))).toBe(false);
});

test('verify fails a database in which MIOpen would not find or read its rows', async () => {
  const row = (name, change = '') => [name, KEY, 'code1', change];
  const project = await projectWith({
    rows: [
      row('a.s.obj'),
      row('a.s.obj'),
      row('b.s'),
      row('c.s.o', 'name = name.encode()'),
      row('d.s.o', 'blob = bz2.compress(code[:99]) + bz2.compress(code[99:])'),
    ],
    sound: [row('a.s.o')],
  });
  const verify = async (file) => {
    const { status, stdout } = await project.kiln(`miopen verify ${file} --json`);
    return { status, ...JSON.parse(stdout).databases[0] };
  };
  const messages = [/same key/, /does not end in \.o/, /does not find it/, /does not unpack/];
  expect((await verify('rows')).problems).toMatchObject(
    messages.map((one) => ({ message: expect.stringMatching(one) })),
  );

  await project.kiln('miopen merge sound --db good.kdb');
  expect(await verify('good.kdb')).toMatchObject({ status: 0, rows: 1, faults: [] });
  const bytes = fs.readFileSync(project.path('good.kdb'));
  // The second page holds the table, and the third the index.
  for (const page of [1, 2]) {
    project.write({ 'bad.kdb': Buffer.from(bytes).fill(0, page * 4096, (page + 1) * 4096) });
    expect(await verify('bad.kdb')).toMatchObject({ status: 1, faults: [expect.stringContaining('damaged')] });
  }
  await project.sql('good.kdb', 'PRAGMA journal_mode = WAL');
  expect(await verify('good.kdb')).toMatchObject({ status: 1, faults: [expect.stringContaining('WAL')] });
});

test('list shows exact keys, and extract writes the code inside its folder', async () => {
  const project = await projectWith({});
  await project.run('clang-15 -target amdgcn--amdhsa -mcpu=gfx906 big.s -o big');
  const rows = [
    ['a.s.o', `  -DNAME='é'${KEY}`, 'code1', ''],
    ['../a.s.o', KEY, 'code2', ''],
    ['big.s.o', KEY, 'big', 'blob, size = (code, 0)'],
    ['packed.s.o', KEY, 'big', ''],
  ];
  await write(project, 'db', rows);
  expect((await project.json('miopen list db a.s')).rows).toMatchObject([
    { name: 'a.s.o', args: rows[0][1], size: fs.statSync(project.path('code1')).size },
  ]);
  const { extracted } = await project.json('miopen extract db --out objects');
  expect(fs.readdirSync(project.path('objects'))).toHaveLength(4);
  for (const [at, row] of rows.entries())
    expect((await project.run(['cmp', extracted[at].file, row[2]])).status).toBe(0);
  expect((await project.kiln('miopen extract db absent.cl --out objects')).status).toBe(2);
});

test('merge keeps or replaces rows, and leaves bad ones behind', async () => {
  const project = await projectWith({
    one: [['a.s.o', KEY, 'code1', '']],
    two: [
      ['a.s.o', KEY, 'code2', ''],
      ['b.s.o', KEY, 'code2', 'blob, size = code, 0'],
      ['c.s.o', KEY, 'code2', 'md5 = ""'],
    ],
  });
  expect(await project.json('miopen merge one two --db all')).toMatchObject({
    stored: 2,
    kept: 1,
    problems: [{ id: 3 }],
  });
  const [a, b] = await project.rows('all');
  expect([a, b.size]).toEqual([(await project.rows('one'))[0], 0]);
  expect((await project.kiln('miopen merge all two --db all --replace')).status).toBe(1);
  expect((await project.rows('all')).map(({ md5 }) => md5)).toEqual([b.md5, b.md5]);
  expect(await project.json('miopen merge one --db gfx900_64.kdb')).toMatchObject({ stored: 0 });
});
