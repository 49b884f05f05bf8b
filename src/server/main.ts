// The server process. Its starter waits for descriptor 3 to close, which means "listening or given up".
import fs from 'node:fs';
import { requireSupportedNode } from '../base/install.ts';
import { loadZstd } from '../base/zstd.ts';
import { socketPath } from './address.ts';
import { stopFormerServer } from './client.ts';
import { SERVER_TITLE } from './sandbox.ts';
import { Server } from './server.ts';

requireSupportedNode();
const cwd = process.cwd();
const server = new Server(socketPath(process.env, cwd), { ...process.env }, cwd);
process.title = SERVER_TITLE;
// It outlives the build that started it, and must not keep that build's folder busy.
process.chdir('/');
process.on('SIGTERM', () => void server.end());
// A server that cannot load this must end before any client can reach it.
await loadZstd();
await server.listen();
fs.closeSync(3);
await stopFormerServer(process.env, cwd).catch(() => {});
