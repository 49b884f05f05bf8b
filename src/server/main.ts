// The server process. Its starter waits for descriptor 3 to close, which means "listening or given up".
import fs from 'node:fs';
import { loadZstd } from '../base/zstd.ts';
import { socketPath } from './address.ts';
import { Server } from './server.ts';

const cwd = process.cwd();
const server = new Server(socketPath(process.env, cwd), { ...process.env }, cwd);
process.title = 'kiln server';
// It outlives the build that started it, and must not keep that build's folder busy.
process.chdir('/');
process.on('SIGTERM', () => void server.end());
await Promise.all([server.listen(), loadZstd()]);
fs.closeSync(3);
