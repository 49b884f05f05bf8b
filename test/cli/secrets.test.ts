// Secrets in arguments and variables, in everything that Kiln writes down or reports.
import fs from 'node:fs';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Redactor } from '../../src/record/redactor.ts';
import { filesUnder, Machine } from '../remote/machine.ts';

/** `$` stands for the secret. */
const FORMS = [
  ['-DAPI_KEY=$'],
  ['-DTOKEN=$'],
  ['-DKEY=$'],
  ['-DSECRET_KEY_BASE="a b $"'],
  ['-D', 'API_KEY=$'],
  ['-DAPI_KEY:STRING=$'],
  ['--define-macro=apiKey=$'],
  ['-Xcompiler', '-O2,-DTOKEN=$,-Wall'],
  ['-Xcompiler=-O2,-DTOKEN=x,$'],
  ['-Wp,-D,DB_PASSWORD=$'],
  ['-Wl,--token,$'],
  ['--token', '$'],
  ['-password', '$'],
  ['--client-secret=$'],
  ['-u', 'me:$'],
  ['-H', 'Authorization: Bearer $'],
  ['-DURL="https://me:$@host/x"'],
  ['-DURL=https://me:a/b@$@host/x'],
  ['https://$@host'],
  ['https://host/x?a=1&access_token=$&b=2'],
  ['sh', '-c', 'curl --token $ && TOKEN="a $" make'],
  ['--config={"api_key": "$"}'],
];
const secret = fc.stringMatching(/^[A-Za-z0-9+_.-]{0,20}$/).map((rest) => `Zq7x${rest}`);
const spell = (form, value) => ['cc', ...form.map((word) => word.replaceAll('$', value)), 'k.c'];
const quoted = (words) => words.map((word) => (word.includes(' ') ? `'${word}'` : word)).join(' ');

test.each(FORMS.map((form) => [form]))('%j is hidden as arguments, as a command line and as JSON', (form) => {
  fc.assert(
    fc.property(secret, (value) => {
      const words = spell(form, value);
      const hidden = new Redactor({}).words(words);
      expect([hidden[0], hidden.at(-1), hidden.length]).toEqual(['cc', 'k.c', words.length]);
      const texts = [quoted(words), JSON.stringify(words)].map((text) => new Redactor({}).text(text));
      for (const text of [hidden.join(' '), ...texts]) expect(text).not.toContain('Zq7x');
    }),
  );
});

test('a secret is hidden in a message that repeats it, wherever that was cut', () => {
  fc.assert(
    fc.property(secret, fc.nat(200), (start, cut) => {
      const value = start.padEnd(90, 'y');
      const fromArguments = new Redactor({});
      fromArguments.words([`-DTOKEN="${value}"`]);
      const message = `error: '${value}' undeclared`.slice(0, cut);
      for (const redactor of [
        fromArguments,
        new Redactor({ MY_TOKEN: value }),
        new Redactor({ DB: `x://u:${value}@h` }),
      ])
        expect(redactor.text(message)).not.toContain('Zq7x');
      expect(new Redactor({}).text(`at https://me:${value}@host`.slice(0, cut))).not.toContain('Zq7x');
    }),
  );
});

test('ordinary options and messages are left as they are', () => {
  const redactor = new Redactor({ KILN_REMOTE: 'redis://cache.invalid:6379', PWD: '/home/me/work' });
  const words = '-DMAX_TOKENS=4096 -DTOKEN_BLOCK=64 -DUSE_AUTH -O2 -lsecret token.c -I/home/me/work/a@b'.split(' ');
  expect(redactor.words(words)).toEqual(words);
  const message = "token.c:3:1: error: unexpected token: '}' in auth_token::get\nredis://cache.invalid:6379";
  expect(redactor.text(message)).toBe(message);
});

// On these a recursive scan overflows the stack, and a quadratic one takes minutes.
test.each(['a=', 'token=', 'token="', '://', '://a:', '-u ', '--token ', 'a', '\\', '"', 'key '])(
  'an argument of 100,000 times %j is scanned',
  (piece) => {
    const [hidden] = new Redactor({ A_TOKEN: 'a'.repeat(5000) }).words([`${piece.repeat(100_000)} -DTOKEN=Zq7x`]);
    expect(hidden.slice(-20)).toMatch(/<hidden>"?$/);
  },
);

test('no log, record, report or trace holds a secret', async () => {
  const p = new Machine(
    {
      'k.c': 'int k;\n',
      'flags.rsp': '-DAPI_KEY=Zq7x_file\n',
      'bad.c': 'int k = API_KEY;\n',
      'kiln.toml':
        '[targets.k]\nkind = "static"\noutput = "k.a"\nsources = ["bad.c"]\nflags = ["-DAPI_KEY=Zq7x_build"]\n',
    },
    { MY_TOKEN: 'Zq7x_variable' },
  );
  const flags = '-D API_KEY=Zq7x_macro -DURL=https://u:Zq7x_url@host -DT=Zq7x_variable';
  await p.kiln(`gcc -E k.c ${flags}`);
  await p.kiln(`gcc -E k.c -DPAD=${'x'.repeat(475)} -DT=Zq7x_variable`);
  await p.kiln(`gcc -c k.c ${flags}`);
  await p.kiln(`gcc -c k.c ${flags}2`);
  expect((await p.kiln(`gcc -c bad.c ${flags}`)).stderr).toContain('Zq7x_macro');
  expect((await p.kiln('gcc -c bad.c @flags.rsp')).stderr).toContain('Zq7x_file');
  await p.kiln(['exec', '--in', 'k.c', '--out', 'o', '--', 'sh', '-c', 'touch o', '--token', 'Zq7x_exec']);
  expect(p.read('o')).toBe('');
  const reports = [await p.kiln('why k.o'), await p.kiln('why --json'), await p.kiln('report --json')];
  const built = await p.kiln('build --trace trace.json --json');
  expect(JSON.parse(built.stdout).failures[0].message).toContain('<hidden>');
  reports.push(built);
  await p.finish();
  const written = [...filesUnder(p.store).filter((file) => /bypass|records-/.test(file)), p.path('trace.json')];
  for (const file of written) expect(fs.readFileSync(file, 'utf8'), file).not.toContain('Zq7x');
  for (const { stdout } of reports) expect(stdout).toMatch(/^(?!.*Zq7x).+$/s);
  expect(p.read('trace.json')).toContain('-DAPI_KEY=<hidden>');
  expect(p.read('../store/bypass.log')).toContain('gcc -E k.c -D API_KEY=<hidden>');
  expect(fs.statSync(`${p.store}/bypass.log`).mode & 0o777).toBe(0o600);
});
