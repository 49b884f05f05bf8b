// The server process. native/start.h and start.ts start it.
import { requireSupportedNode } from '../base/install.ts';
import { loadZstd } from '../base/zstd.ts';
import { socketPath } from './address.ts';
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
