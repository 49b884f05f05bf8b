// Writes schema/kiln.schema.json from the definitions that check manifests. With --print, prints it instead.
import fs from 'node:fs';
import path from 'node:path';
import { toJsonSchema } from '@valibot/to-json-schema';
import { build } from 'esbuild';

const root = path.resolve(import.meta.dirname, '..');
const bundle = await build({ entryPoints: [`${root}/src/build/schema.ts`], bundle: true, format: 'esm', write: false });
const { TARGETS } = await import(`data:text/javascript,${encodeURIComponent(bundle.outputFiles[0].text)}`);

// Times and sizes are checked by code, which a JSON Schema cannot hold.
const { $schema, ...targets } = toJsonSchema(TARGETS, { ignoreActions: ['check'] });
const schema = {
  $schema,
  title: 'A manifest for kiln build',
  type: 'object',
  properties: { $schema: { type: 'string' }, targets },
  required: ['targets'],
};
const text = `${JSON.stringify(schema, null, 2)}\n`;
if (process.argv.includes('--print')) process.stdout.write(text);
else fs.writeFileSync(`${root}/schema/kiln.schema.json`, text);
