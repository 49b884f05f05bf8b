// The manual's links lead somewhere in the installed package, and its commands work.
import fs from 'node:fs';
import path from 'node:path';
import { marked } from 'marked';
import { expect, onTestFinished, test } from 'vitest';
import { Servers } from './remote/servers.mjs';
import { KILN, REPOSITORY } from './support/paths.ts';
import { Project } from './support/project.ts';

const read = (file) => fs.readFileSync(`${REPOSITORY}/${file}`, 'utf8');
const docs = fs.readdirSync(`${REPOSITORY}/docs`).filter((name) => name.endsWith('.md'));
const PAGES = ['README.md', 'CONTRIBUTING.md', ...docs.map((name) => `docs/${name}`)];

function tokensOf(page, ...types) {
  const found = [];
  marked.walkTokens(marked.lexer(read(page)), (token) => void (types.includes(token.type) && found.push(token)));
  return found;
}

const anchorsOf = (page) =>
  tokensOf(page, 'heading').map(({ text }) =>
    text
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );

test('every link leads to a file of the package, and to a heading in it', () => {
  const packed = ['README.md', 'LICENSE', ...JSON.parse(read('package.json')).files];
  const works = (page, href) => {
    const [name, anchor] = href.split('#');
    const file = name ? path.join(path.dirname(page), name) : page;
    const isPacked = packed.includes(file.split('/')[0]) && fs.existsSync(`${REPOSITORY}/${file}`);
    return isPacked && (!anchor || anchorsOf(file).includes(anchor));
  };
  const broken = PAGES.flatMap((page) =>
    tokensOf(page, 'link', 'image')
      .filter(({ href }) => !href.startsWith('https://') && !works(page, href))
      .map(({ href }) => `${page}: ${href}`),
  );
  expect(broken).toEqual([]);
  expect(PAGES.slice(1).filter((page) => !read('README.md').includes(`(${page})`))).toEqual([]);
});

const KERNEL = '__global__ void k(int *o) { *o = 1; }\n';
const PROJECT = {
  'a.c': 'int a;\n',
  Makefile: 'a.o: a.c\n',
  'CMakeLists.txt': 'cmake_minimum_required(VERSION 3.18)\nproject(a C)\nadd_library(a a.c)\n',
  'kernel.cu': KERNEL,
  'generated/kernel.cu': KERNEL,
};
/** What a page takes to be there already. */
const BEFORE = {
  'docs/inspect.md':
    "nvcc -arch=sm_90 -Xcompiler=-fPIC -c kernel.cu && cc -shared -Wl,-rpath,'$ORIGIN' kernel.o -o libkernels.so",
};
const blocksOf = (page, ...languages) => tokensOf(page, 'code').filter(({ lang }) => languages.includes(lang));

test.each(PAGES.filter((page) => blocksOf(page, 'sh', 'python').length > 0))(
  'the commands of %s work',
  async (page) => {
    const p = new Project(PROJECT);
    p.startQuickly();
    for (const example of ['exec', 'miopen'])
      fs.cpSync(`${REPOSITORY}/examples/${example}`, p.root, { recursive: true });
    p.write({ 'scale.hip': read('examples/team-cache/scale.hip'), 'kiln.toml': blocksOf(page, 'toml')[0]?.text ?? '' });
    const env = {
      HOME: p.base,
      PATH: `${path.dirname(KILN)}:${process.env.PATH}`,
      PYTHONPATH: `${path.dirname(KILN)}/../python`,
      PYTHONDONTWRITEBYTECODE: '1',
      GITHUB_STEP_SUMMARY: `${p.base}/summary.md`,
    };
    const servers = new Servers();
    onTestFinished(() => servers.stop());
    for (const { lang, text } of [{ lang: 'sh', text: BEFORE[page] ?? '' }, ...blocksOf(page, 'sh', 'python')]) {
      const [server] = /redis:\S+/.exec(text) ?? [];
      const script = server ? text.replace(server, (await servers.redis()).url) : text;
      const { status, stdout, stderr } = await p.run(
        lang === 'sh' ? ['sh', '-ec', script] : ['python3', '-c', script],
        { env },
      );
      expect(status, `${text}\n${stdout}${stderr}`).toBe(0);
      fs.rmSync(p.path('a.o'), { force: true });
    }
    // Apart from these two, each page's commands go through the cache.
    const { hits, misses } = await p.json('stats');
    expect(hits + misses > 0).toBe(!/inspect|migrating/.test(page));
  },
);
