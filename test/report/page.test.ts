import { chromium } from 'playwright-core';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { Explained, HOSTILE, recordOf } from './support.ts';

const OFFLINE = [
  '--disable-background-networking',
  '--disable-component-update',
  '--no-pings',
  '--host-resolver-rules=MAP * ~NOTFOUND',
];
const PATIENTLY = { timeout: 60_000 };

let browser = {};
beforeAll(async () => {
  browser = await chromium.launch({ executablePath: '/usr/bin/chromium', args: [...OFFLINE, '--disable-gpu'] });
});
afterAll(() => browser.close?.());

/** The page must ask for nothing and report no error. */
async function open(project) {
  expect((await project.kiln('report -o page.html')).status).toBe(0);
  const page = await browser.newPage({ offline: true, viewport: { width: 1200, height: 900 } });
  const url = `file://${project.path('page.html')}`;
  const trouble = [];
  page.setDefaultTimeout(PATIENTLY.timeout);
  page.on('request', (request) => request.url() === url || trouble.push(request.url()));
  page
    .on('pageerror', (error) => trouble.push(error.message))
    .on('console', (message) => message.type() === 'error' && trouble.push(message.text()));
  onTestFinished(async () => {
    await page.close();
    expect(trouble).toEqual([]);
  });
  await page.goto(url);
  return page;
}

test("a real build's hostile names and messages stay text", async () => {
  const name = `${HOSTILE[0]}.c`;
  const p = new Explained({ [name]: `#include "${HOSTILE[1]}.h"\n`, [`${HOSTILE[1]}.h`]: '' });
  await p.kiln(['gcc', '-c', name, '-o', 'k.o']);
  p.write({ [`${HOSTILE[1]}.h`]: HOSTILE.map((text) => `#warning ${text}\n`).join('') });
  await p.kiln(['gcc', '-c', name, '-o', 'k.o']);
  const page = await open(p);
  expect(await page.innerText('#headers')).toContain(`${HOSTILE[1]}.h`);
  for (const text of HOSTILE) expect(await page.innerText('#messages pre')).toContain(text);
  await page.click('#slowest li button');
  expect(await page.innerText('.details')).toContain(`${name} → k.o`);
  expect(await page.evaluate(() => [window.hacked, document.images.length, document.scripts.length])).toEqual([
    undefined,
    0,
    2,
  ]);
});

test('10,000 steps can be searched, zoomed and pointed at, in light and in dark', async () => {
  const p = new Explained();
  const phases = ['preprocess 800', 'cudafe', 'cicc compute_80', 'ptxas sm_80', 'host'];
  const farm = { where: 'farm', worker: 'w7', sentBytes: 4096, receivedBytes: 2048 };
  p.seed(
    Array.from({ length: 2000 }, (_, file) => {
      const stepOf = (name, at) => ({
        name,
        at: Math.floor(file / 8) * 5000 + at * 1000,
        ms: 1000,
        peakBytes: file,
        ...(file % 8 > 5 && farm),
      });
      return recordOf(`k${file}.cu`, phases.map(stepOf), {
        causes: [{ kind: 'source', subject: `/project/k${file}.cu` }],
      });
    }),
  );
  const page = await open(p);
  const status = () => page.innerText('.status');
  expect(await status()).toBe('10,000 steps');
  expect(await page.locator('*').count()).toBeLessThan(1000);
  await page.fill('input', 'k1999.cu');
  expect(await status()).toBe('5 of 10,000 steps');
  await page.fill('input', '');

  await page.click('#hungriest li button');
  expect(await status()).toContain('6.0 s from 20 min 44 s');
  const canvas = page.locator('canvas');
  const { width, height } = await canvas.boundingBox();
  // The last row is the farm's second.
  await canvas.hover({ position: { x: width - 20, y: height - 12 } });
  expect(await page.innerText('.tip')).toMatch(
    /k1999\.cu\nhost ran on the farm \(w7, 4\.0 KiB sent, 2\.0 KiB received\)/,
  );
  await page.keyboard.down('Control');
  await page.mouse.wheel(0, -100);
  await page.keyboard.up('Control');
  await expect.poll(status, PATIENTLY).toContain('4.0 s from');
  await canvas.press('0');
  expect(await status()).toBe('10,000 steps');

  const colours = () =>
    canvas.evaluate((element) => {
      const pixel = element.getContext('2d').getImageData(element.width / 2, element.height - 12, 1, 1).data;
      return { page: getComputedStyle(document.body).backgroundColor, step: [...pixel] };
    });
  await expect.poll(async () => (await colours()).step[3], PATIENTLY).toBeGreaterThan(200);
  const light = await colours();
  await page.emulateMedia({ colorScheme: 'dark' });
  await expect.poll(async () => (await colours()).step, PATIENTLY).not.toEqual(light.step);
  expect((await colours()).page).not.toBe(light.page);
});
