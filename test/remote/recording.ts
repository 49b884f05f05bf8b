// An HTTP cache on 127.0.0.1 that keeps what it was asked, for the tests of what Kiln sends where.
import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import { buffer } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';

/** With `redirect`, an origin, it sends every read there. `tls` holds the options of an HTTPS server. */
export async function recordingCache({ tls, redirect } = {}) {
  const values = new Map();
  const requests = [];
  const answer = async (request, response) => {
    const { method, url, headers, socket } = request;
    requests.push({ method, url, headers, certificate: socket.getPeerCertificate?.().subject?.CN });
    const body = await buffer(request);
    if (method === 'PUT') values.set(url, body);
    else if (method === 'POST') return response.end('<UploadId>1</UploadId>');
    else if (redirect) response.writeHead(307, { location: redirect + url });
    else if (!values.has(url)) response.writeHead(404);
    response.end(method === 'GET' ? values.get(url) : undefined);
  };
  const server = (tls ? https.createServer(tls, answer) : http.createServer(answer)).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  const address = `127.0.0.1:${server.address().port}`;
  return {
    address,
    url: `${tls ? 'https' : 'http'}://${address}`,
    requests,
    /** The different values of a header, with `undefined` for a request without it. */
    seen: (name) => [...new Set(requests.map(({ headers }) => headers[name]))],
  };
}
