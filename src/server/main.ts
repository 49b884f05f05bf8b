// The server process. native/client/start.c starts it, with the path of its socket.
import { requireSupportedNode } from '../base/install.ts';
import { loadZstd } from '../base/zstd.ts';
import { SERVER_TITLE } from './sandbox.ts';
import { Server } from './server.ts';
import { tuneForShortWork } from './tune.ts';

requireSupportedNode();
const server = new Server(process.argv[2] ?? '', { ...process.env }, process.cwd());
process.title = SERVER_TITLE;
// It outlives the build that started it, and must not keep that build's folder busy.
process.chdir('/');
process.on('SIGTERM', () => void server.end());
// A server that cannot load this must end before any client can reach it.
void loadZstd().then(() => {
  tuneForShortWork();
  return server.listen();
});
