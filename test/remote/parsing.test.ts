// URLs, inherited variables, stored formats and the names of outputs.
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { digestOf } from '../../src/base/digest.ts';
import { InputError } from '../../src/base/errors.ts';
import { translate } from '../../src/cli/compatibility.ts';
import { namedOutputs } from '../../src/command/named-outputs.ts';
import { locationsOf } from '../../src/store/remote/configure.ts';
import { decodeEntry, encodeEntry } from '../../src/store/remote/entry-format.ts';
import { parseLocation, parseLocations } from '../../src/store/remote/location.ts';
import { signEntry, verifyEntry } from '../../src/store/signature.ts';

const text = fc.string({ unit: 'grapheme', minLength: 1 });
const digest = fc.string().map(digestOf);

describe('URLs', () => {
  test('any escaped user and password come back, and stay out of the label', () => {
    fc.assert(
      fc.property(fc.constantFrom('redis', 'rediss', 'https'), text, text, (scheme, user, password) => {
        const url = `${scheme}://${encodeURIComponent(user)}:${encodeURIComponent(password)}@cache.invalid:7`;
        const [location] = parseLocations(url, 'URL');
        expect(location).toMatchObject({ user, password, port: 7, label: `${scheme}://cache.invalid:7` });
      }),
    );
  });

  test('an unescaped password is read or refused, and never shown', () => {
    const noise = fc.string({ unit: fc.constantFrom(...'/?#@:%&=[]\\, a1'), maxLength: 4 });
    const scheme = fc.constantFrom('redis', 'http', 's3', 'ftp');
    fc.assert(
      fc.property(scheme, noise, noise, (start, before, after) => {
        let shown = '';
        try {
          const locations = parseLocations(`${start}://me:${before}secret${after}@cache.invalid`, 'URL');
          shown = locations.map(({ label }) => label).join();
        } catch (error) {
          expect(error).toBeInstanceOf(InputError);
          shown = error.message;
        }
        expect(shown).not.toContain('secret');
      }),
      { numRuns: 3000 },
    );
  });

  test('a list is split at spaces and commas', () => {
    const labels = parseLocations(' /a/b,redis://h, s3://b/p\nhttps://h/x,y ', 'URL').map(({ label }) => label);
    expect(labels).toEqual(['/a/b', 'redis://h', 's3://b/p', 'https://h/x,y']);
  });

  test.each([
    ['cache.invalid:6379', /start it with redis:/],
    ['redis://h/zero', /db is not valid; use a number/],
    ['redis://h?ttl=soon', /ttl is not valid/],
    ['http://h?db=1', /option 1 is unknown; use readonly, /],
    ['file://host/share', /file:\/\/\/ABSOLUTE/],
    ['/share?prefix=../up', /prefix is not valid/],
  ])('%s is refused', (url, message) => expect(() => parseLocation(url, 'URL')).toThrow(message));
});

describe('the variables of sccache and ccache', () => {
  const url = (spelled) => ({ ...parseLocation(spelled, 'URL'), label: expect.any(String) });
  test.each([
    [{ SCCACHE_REDIS: 'redis://u:p@h:1/?db=4' }, ['redis://u:p@h:1/?db=4']],
    [
      { SCCACHE_REDIS_ENDPOINT: 'rediss://h', SCCACHE_REDIS_USERNAME: 'u', SCCACHE_REDIS_PASSWORD: 'p/' },
      ['rediss://u:p%2F@h'],
    ],
    [
      {
        SCCACHE_REDIS: 'h:1',
        SCCACHE_REDIS_TTL: '60',
        SCCACHE_REDIS_KEY_PREFIX: '/x/',
        SCCACHE_REDIS_RW_MODE: 'READ_ONLY',
      },
      ['redis://h:1?ttl=1m&prefix=x&readonly'],
    ],
    [{ SCCACHE_REDIS_CLUSTER_ENDPOINTS: 'redis://a:1,redis://b' }, ['redis://a:1?cluster&node=b:6379']],
    [
      { SCCACHE_BUCKET: 'b', SCCACHE_ENDPOINT: 'h:9', SCCACHE_REGION: 'auto', SCCACHE_S3_NO_CREDENTIALS: 'true' },
      ['s3://b?endpoint=http://h:9&region=auto&anonymous'],
    ],
    [{ SCCACHE_WEBDAV_ENDPOINT: 'https://h/d', SCCACHE_WEBDAV_TOKEN: 't' }, ['https://h/d?token=t']],
    [{ SCCACHE_BUCKET: 'b', SCCACHE_REDIS: 'redis://h' }, ['s3://b']],
    [
      { SCCACHE_BUCKET: 'b', SCCACHE_REDIS: 'redis://h', SCCACHE_MULTILEVEL_CHAIN: 'disk,redis,s3' },
      ['redis://h', 's3://b'],
    ],
    [
      { CCACHE_REMOTE_STORAGE: 'file:/a|read-only|umask=002 other://x http://h/c @bearer-token=t read-only=false' },
      ['/a?readonly', 'http://h/c?token=t&readonly=0'],
    ],
    [{ CCACHE_REMOTE_STORAGE: 'redis://p@cache-*|shards=a(3),b' }, ['redis://:p@cache-a']],
    [{ CCACHE_REMOTE_STORAGE: 'redis+unix:/run/r.sock?db=2' }, ['redis+unix:///run/r.sock?db=2']],
  ])('%j', (env, urls) => {
    expect(locationsOf({}, env)).toEqual(urls.map(url));
    expect(locationsOf({ remote: '/own' }, env)).toEqual([url('/own')]);
  });

  test('any text in them is read or refused as input', () => {
    const names = ['SCCACHE_REDIS', 'SCCACHE_REDIS_CLUSTER_ENDPOINTS', 'SCCACHE_BUCKET', 'CCACHE_REMOTE_STORAGE'];
    const value = fc.array(fc.oneof(fc.constantFrom('redis://', 'http://h', '|', '@', ',', ' ', '=', '%'), text));
    fc.assert(
      fc.property(fc.constantFrom(...names), value, (name, parts) => {
        try {
          expect(locationsOf({}, { [name]: parts.join('') })).toBeInstanceOf(Array);
        } catch (error) {
          expect(error).toBeInstanceOf(InputError);
        }
      }),
      { numRuns: 500 },
    );
  });

  test("their flags become commands, and a compiler's are left alone", () => {
    expect(translate(['-svz'])).toEqual([['stats'], ['stats', '--zero']]);
    expect(translate(['--enforce_redis', '--no-hipcc'])).toEqual([['server', 'start', '--require-remote']]);
    expect(() => translate(['-s', '--other'])).toThrow(InputError);
    fc.assert(fc.property(fc.array(text), (args) => translate(['gcc', '-s', ...args]) === undefined));
  });
});

describe('sealed results', () => {
  const result = fc.jsonValue().map((value) => JSON.parse(JSON.stringify(value)));
  const candidate = fc.record({ facts: digest, variant: fc.string(), blobs: fc.array(digest), result });

  test('open only under their own key and team key', () => {
    fc.assert(
      fc.property(digest, candidate, text, (key, sealed, teamKey) => {
        const line = signEntry(key, sealed, teamKey);
        expect(line).not.toContain('\n');
        for (const given of [teamKey, undefined])
          expect(verifyEntry(key, line, given)).toEqual({ ...sealed, foreign: true });
        expect(verifyEntry(digestOf(key), line, teamKey)).toBe('damaged');
        expect(verifyEntry(key, line, `x${teamKey}`)).toBe('unsigned');
        expect(verifyEntry(key, signEntry(key, sealed, undefined), teamKey)).toBe('unsigned');
      }),
    );
  });

  test('do not open after any change', () => {
    fc.assert(
      fc.property(digest, candidate, fc.nat(), (key, sealed, place) => {
        const line = signEntry(key, sealed, 'key');
        const at = place % line.length;
        const changed = line.slice(0, at) + (line[at] === '0' ? '1' : '0') + line.slice(at + 1);
        expect(verifyEntry(key, changed, 'key')).toMatch(/^(damaged|unsigned)$/);
      }),
    );
  });

  test('an entry keeps its newest twelve lines and its facts, and is no entry when cut short', () => {
    fc.assert(
      fc.property(fc.array(text, { maxLength: 20, size: 'max' }), fc.uint8Array(), fc.nat(), (lines, bytes, cut) => {
        const facts = Buffer.from(bytes);
        const encoded = encodeEntry({ lines, facts });
        expect(decodeEntry(encoded)).toEqual({ lines: lines.slice(0, 12), facts });
        expect(decodeEntry(encoded.subarray(0, cut % (encoded.length - facts.length)))).toBeUndefined();
      }),
    );
  });
});

describe('the outputs that a request names', () => {
  test.each([
    ['-c src/k.cu', 'k.o', 'src/k.o k.cu k.d k.ptx k.s'],
    ['-c k.cu -MD -o o/x.o', 'o/x.o ./o//x.d', 'k.o o/../x.o o/x.cu'],
    ['-c k.c -MD -MF d/k.dep -MT all -include p.h -ok.obj', 'k.obj d/k.dep', 'k.d all p.h k.o'],
    ['-c k.c -Wp,-MMD,.k.d -gsplit-dwarf', 'k.o .k.d k.dwo', 'k.d'],
    ['--ptx k.cu -odir out', 'out/k.ptx', 'dir out/k.o'],
    ['-cubin k.ptx --output-file=x.cubin', 'x.cubin', 'k.ptx k.cubin'],
    ['-c k.cu -Xcompiler=-fPIC -ox.o -Xptxas -ox', 'x.o', 'x k.o'],
    ['-c k.s', 'k.o', 'k.s'],
    ['-S k.S k.s', '', 'k.s'],
    ['-dlink a.o b.o', 'a_dlink.o', 'a.o'],
    ['--genco k.hip', 'k.hip-hip-amdgcn-amd-amdhsa.hipfb k-hip-amdgcn-amd-amdhsa-gfx906.s', 'k.hip k-hip-amdgcn-/x'],
  ])('%s', (args, allowed, refused) => {
    const named = (file) => namedOutputs(args.split(' '), {}, '/w')(`/w/${file}`);
    expect(`${allowed} ${refused}`.split(' ').filter(named).join(' ')).toBe(allowed);
  });

  test('nothing outside the working folder is allowed unless an argument leads there', () => {
    const flags = ['-c', '-S', '-o', '-MD', '-MF', '--genco', '-odir', '-gsplit-dwarf', 'k.cu', 'd/k.h', 'x.o'];
    const tail = fc.array(fc.constantFrom('k', 'x', '.o', '.d', '/', '..', '-hip-amdgcn-a'));
    const start = fc.constantFrom('/', '/w/../', '/w/k/../../', '/wk');
    fc.assert(
      fc.property(fc.array(fc.constantFrom(...flags)), start, tail, (args, from, parts) => {
        expect(namedOutputs(args, {}, '/w')(from + parts.join(''))).toBe(false);
      }),
      { numRuns: 1000 },
    );
  });
});
