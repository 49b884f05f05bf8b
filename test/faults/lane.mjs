// Runs batches until enough faults have struck, and prints a line of JSON for each. run.mjs starts it.
import fs from 'node:fs';
import { Batch } from './batch.mjs';
import { Checkout, oracleOf, unitsOf } from './checkout.mjs';
import { CONDITIONS, ordinary, socketProblems } from './conditions.mjs';
import { randomFrom } from './random.mjs';
import { Rig } from './rig.mjs';
import { STRIKES } from './strikes.mjs';

const plan = JSON.parse(process.argv[2]);
const rig = new Rig(plan.base, plan.without);
const units = unitsOf(rig);
const names = Object.keys(units).filter(rig.has);
const possible = (kind) => (kind.startsWith('fill') ? rig.has('mounts') : kind !== 'two-users' || rig.has('users'));
const wanted = (table) =>
  Object.keys(table).filter((kind) => possible(kind) && (plan.only.length === 0 || plan.only.includes(kind)));
const [strikes, conditions] = [wanted(STRIKES), wanted(CONDITIONS)];
if (strikes.length + conditions.length === 0)
  throw new Error(`--only takes ${Object.keys({ ...STRIKES, ...CONDITIONS })}`);
const oracles = {};

/** The conditions take turns, in every second batch, so that a short run has them all. */
async function runBatch(number) {
  const random = randomFrom(plan.seed, number);
  const turn = strikes.length === 0 ? number : (number - 1) / 2;
  const condition = conditions[turn % conditions.length];
  const members = (CONDITIONS[condition] ?? ordinary)(rig, random, names);
  for (const [name] of members) oracles[name] ??= await oracleOf(rig, name, units[name]);
  const checkouts = members.map(([name, who]) => new Checkout(rig, name, units[name], who));
  // A server that has no store cannot be struck through it.
  const apt = condition?.endsWith('home') ? strikes.filter((kind) => /^(kill|edit|fill-[to])/.test(kind)) : strikes;
  const count = apt.length === 0 ? 0 : condition ? Math.ceil(plan.strikes / 2) : plan.strikes;
  const batch = new Batch(rig, oracles, checkouts);
  // Dealt from whole packs, so that one batch has every kind.
  const packs = Array.from({ length: count }, () => random.shuffled(apt));
  if (condition === 'two-users') batch.problems.push(...(await socketProblems(rig)));
  await batch.run(packs.flat().slice(0, count), random);
  const { problems, compiles, struck } = batch;
  if (problems.length > 0) startAfresh();
  for (const checkout of checkouts) checkout.remove();
  return { number, struck: condition ? [condition, ...struck] : struck, compiles, problems };
}

/** So that one loss is reported once. */
function startAfresh() {
  rig.killAll();
  for (const folder of [`${rig.base}/tmp`, `${rig.base}/store`, ...rig.socketFolders])
    for (const name of fs.readdirSync(folder)) fs.rmSync(`${folder}/${name}`, { recursive: true, maxRetries: 5 });
}

for (const name of ['SIGINT', 'SIGTERM']) process.on(name, () => process.exit(1));
process.on('exit', () => rig.killAll());

for (let number = plan.batch, faults = 0; faults < plan.faults; number++) {
  const result = await runBatch(number);
  faults += result.struck.length;
  console.log(JSON.stringify(result));
}
await rig.command('server stop');
