// Real servers for the tests and the benchmark, on 127.0.0.1 only. scripts/tools.mjs lists their packages.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import os from 'node:os';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import aws4 from 'aws4';

const TOOLS = path.resolve(import.meta.dirname, '../../.tools');
const HOST = '127.0.0.1';
export const BAZEL = '/usr/src/bazel-bootstrap';
export const PASSWORD = 'hunter2-Pa55';
export const TOKEN = 'b3arer-t0ken';
export const AWS_KEYS = { AWS_ACCESS_KEY_ID: 'AKIAKILNTEST', AWS_SECRET_ACCESS_KEY: 'aws-s3cret-key' };

export async function freePorts(count) {
  const servers = Array.from({ length: count }, () => net.createServer().listen(0, HOST));
  await Promise.all(servers.map((server) => once(server, 'listening')));
  const ports = servers.map((server) => server.address().port);
  await Promise.all(servers.map((server) => once(server.close(), 'close')));
  return ports;
}

function listens(port) {
  return new Promise((resolve) => {
    const socket = net.connect(port, HOST, () => resolve(Boolean(socket.destroy())));
    socket.on('error', () => resolve(false));
  });
}

/** Whatever it starts ends with `stop`. */
export class Servers {
  folder = fs.mkdtempSync(path.join(os.tmpdir(), 'kiln-servers-'));
  #children = [];

  async stop() {
    const running = this.#children.filter((child) => child.exitCode === null && child.signalCode === null);
    await Promise.all(running.map((child) => child.kill('SIGKILL') && once(child, 'exit')));
    fs.rmSync(this.folder, { recursive: true, force: true });
  }

  fresh() {
    return fs.mkdtempSync(`${this.folder}/d`);
  }

  /** `wrapper` is a command that ends by becoming the one after it. */
  async #start(program, args, ready, wrapper = []) {
    const file = `${TOOLS}/${program}`;
    if (!fs.existsSync(file)) throw new Error(`${file} is missing; npm test installs it`);
    const cwd = this.fresh();
    const log = fs.openSync(`${cwd}/log`, 'w');
    const [first, ...rest] = [...wrapper, file, ...args];
    const child = spawn(first, rest, { cwd, env: { HOME: cwd, PATH: process.env.PATH }, stdio: ['ignore', log, log] });
    fs.closeSync(log);
    this.#children.push(child);
    for (const deadline = Date.now() + 90_000; !(await ready()); await sleep(30)) {
      if (child.exitCode !== null || Date.now() > deadline)
        throw new Error(`${program} did not start: ${fs.readFileSync(`${cwd}/log`, 'utf8').slice(-2000)}`);
    }
    return child;
  }

  /** Self-signed, for 127.0.0.1. */
  certificate() {
    const [cert, key] = [`${this.folder}/cert.pem`, `${this.folder}/key.pem`];
    if (fs.existsSync(cert)) return { cert, key };
    const curve = ['-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256', '-nodes'];
    const name = ['-subj', '/CN=kiln', '-addext', `subjectAltName=IP:${HOST}`];
    execFileSync('openssl', ['req', '-x509', ...curve, ...name, '-out', cert, '-keyout', key], { stdio: 'ignore' });
    return { cert, key };
  }

  async redis(options = [], { flavour = 'redis', port: wanted } = {}) {
    const [port = 0] = wanted ? [wanted] : await freePorts(1);
    const args = ['--bind', HOST, '--port', String(port), '--save', '', ...options];
    const child = await this.#start(`${flavour}/bin/${flavour}-server`, args, () => listens(port));
    const ask = (...words) =>
      execFileSync(`${TOOLS}/redis/bin/redis-cli`, ['-h', HOST, '-p', String(port), ...words.map(String)], {
        encoding: 'utf8',
      }).trim();
    return { url: `redis://${HOST}:${port}`, port, child, ask };
  }

  /** Valkey with TLS, a client certificate, and a user who may touch only `team/*`. */
  async secureValkey() {
    const [port] = await freePorts(1);
    const { cert, key } = this.certificate();
    const tls = [
      '--tls-port',
      String(port),
      '--tls-cert-file',
      cert,
      '--tls-key-file',
      key,
      '--tls-ca-cert-file',
      cert,
    ];
    const user = ['--user', 'builder', 'on', `>${PASSWORD}`, '~team/*', '+@read', '+@write', '+select'];
    await this.redis([...tls, ...user, '--requirepass', 'other'], { flavour: 'valkey' });
    const options = `prefix=team&ttl=1h&ca=${cert}&cert=${cert}&key=${key}`;
    return { url: `rediss://builder:${PASSWORD}@${HOST}:${port}/3?${options}` };
  }

  async redisCluster() {
    const buses = await freePorts(3);
    const nodes = [];
    for (const bus of buses) nodes.push(await this.redis(['--cluster-enabled', 'yes', '--cluster-port', String(bus)]));
    for (const [at, node] of nodes.entries()) {
      node.ask('cluster', 'addslotsrange', at * 5462, Math.min(16383, (at + 1) * 5462 - 1));
      node.ask('cluster', 'meet', HOST, nodes[0].port, buses[0]);
    }
    while (!nodes.every((node) => node.ask('cluster', 'info').includes('cluster_state:ok'))) await sleep(100);
    return { url: `${nodes[0].url}?cluster&node=${HOST}:${nodes[1].port}`, nodes };
  }

  /** Strict WebDAV: a PUT needs its folder to exist. */
  async webdav({ open = false } = {}) {
    const [port] = await freePorts(1);
    const root = this.fresh();
    const login = open ? [] : ['--user', 'builder', '--pass', PASSWORD];
    const args = ['serve', 'webdav', root, '--addr', `${HOST}:${port}`, ...login];
    await this.#start('webdav/bin/rclone', args, () => listens(port));
    return { url: `http://${open ? '' : `builder:${PASSWORD}@`}${HOST}:${port}`, port, root };
  }

  /** nginx with TLS and a bearer token, before a WebDAV server. /full/ takes no uploads and /moved/ redirects. */
  async secureWebdav() {
    const behind = await this.webdav({ open: true });
    const { port, cert } = await this.#nginx(`
      location /full/ { if ($request_method = PUT) { return 507; } return 404; }
      location /moved/ { rewrite ^/moved(/.*) $1 redirect; }
      location / { proxy_pass ${behind.url}; proxy_buffering off; }`);
    const origin = `https://${HOST}:${port}`;
    return { url: `${origin}/cache?token=${TOKEN}&ca=${cert}`, origin, cert };
  }

  /** With TLS, and only for those who have the bearer token. */
  async #nginx(directives) {
    const [port] = await freePorts(1);
    const { cert, key } = this.certificate();
    const folder = this.fresh();
    const temporaries = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map(
      (use) => `${use}_temp_path ${folder};`,
    );
    const user = process.getuid() === 0 ? 'user root;' : '';
    const configuration = `${user} daemon off; master_process off; pid ${folder}/pid; events {}
      http { access_log off; client_max_body_size 0; ${temporaries.join(' ')}
        server { listen ${HOST}:${port} ssl; ssl_certificate ${cert}; ssl_certificate_key ${key};
          if ($http_authorization != "Bearer ${TOKEN}") { return 401; }
          ${directives} } }`;
    fs.writeFileSync(`${folder}/nginx.conf`, configuration);
    await this.#start('webdav/sbin/nginx', ['-p', folder, '-c', 'nginx.conf', '-e', 'stderr'], () => listens(port));
    return { port, cert, key };
  }

  /** Bazel's reference worker. It sees the `hidden` folders as empty. */
  async farm({ hidden = [], jobs = 4 } = {}) {
    const [port] = await freePorts(1);
    const [sources, work, cas] = [this.fresh(), this.fresh(), this.fresh()];
    fs.cpSync(`${BAZEL}/src/tools/remote/src/main/java`, sources, { recursive: true });
    // It has no authentication, and no option to listen on one address only.
    const main = `${sources}/com/google/devtools/build/remote/worker/RemoteWorker.java`;
    const [before, after, ...more] = fs.readFileSync(main, 'utf8').split('.forPort(workerOptions.listenPort)');
    if (after === undefined || more.length > 0) throw new Error(`${main} cannot be confined to ${HOST}`);
    fs.writeFileSync(
      main,
      `${before}.forAddress(new java.net.InetSocketAddress("${HOST}", workerOptions.listenPort))${after}`,
    );
    const java = ['-XX:+UseSerialGC', '-XX:-UsePerfData', '-Xmx1g', '-cp', '/usr/share/bazel/A-server.jar', main];
    const args = [...java, `--listen_port=${port}`, `--work_path=${work}`, `--cas_path=${cas}`, `--jobs=${jobs}`];
    const hide = 'while [ "$1" != -- ]; do mount -t tmpfs none "$1" || exit; shift; done; shift; exec "$@"';
    const wrapper = hidden.length > 0 ? ['unshare', '-Urm', 'sh', '-c', hide, 'sh', ...hidden, '--'] : [];
    const child = await this.#start('java/bin/java', args, () => listens(port), wrapper);
    return { url: `grpc://${HOST}:${port}`, port, child, cas: `${cas}/cas`, work };
  }

  /** A farm behind nginx, which wants TLS, a client certificate and a bearer token. */
  async secureFarm(behind) {
    const trust = `ssl_client_certificate ${this.certificate().cert}; ssl_verify_client on;`;
    const { port, cert, key } = await this.#nginx(
      `http2 on; ignore_invalid_headers off; ${trust} location / { grpc_pass ${behind.url}; }`,
    );
    return { url: `grpcs://${HOST}:${port}/team/a?token=${TOKEN}&ca=${cert}&cert=${cert}&key=${key}` };
  }

  /** Has the buckets `private` and `public`; anyone may read the second. */
  async s3() {
    const ports = await freePorts(8);
    const folder = this.fresh();
    const { AWS_ACCESS_KEY_ID: accessKey, AWS_SECRET_ACCESS_KEY: secretKey } = AWS_KEYS;
    const identities = [
      { name: 'builder', credentials: [{ accessKey, secretKey }], actions: ['Admin', 'Read', 'Write', 'List'] },
      { name: 'anonymous', actions: ['Read:public'] },
    ];
    fs.writeFileSync(`${folder}/keys.json`, JSON.stringify({ identities }));
    const args = [
      ...[
        'server',
        `-dir=${folder}`,
        `-ip=${HOST}`,
        `-ip.bind=${HOST}`,
        '-master.peers=none',
        '-master.telemetry=false',
      ],
      ...['-s3', `-s3.config=${folder}/keys.json`, '-s3.port.iceberg=0'],
      ...['-master.volumeSizeLimitMB=1024', '-volume.max=100', '-volume.minFreeSpace=0'],
      ...[`-filer.localSocket=${folder}/filer.sock`, `-s3.localSocket=${folder}/s3.sock`],
      ...['s3', 'master', 'volume', 'filer'].flatMap((part, at) => [
        `-${part}.port=${ports[2 * at]}`,
        `-${part}.port.grpc=${ports[2 * at + 1]}`,
      ]),
    ];
    const [port] = ports;
    const endpoint = `http://${HOST}:${port}`;
    const call = (method, target, body) => {
      const keys = { accessKeyId: accessKey, secretAccessKey: secretKey };
      const { headers } = aws4.sign({ service: 's3', method, host: `${HOST}:${port}`, path: target, body }, keys);
      return fetch(endpoint + target, { method, headers, body }).catch(() => undefined);
    };
    const ready = async () => {
      for (const bucket of ['private', 'public']) {
        await call('PUT', `/${bucket}`);
        if (!(await call('PUT', `/${bucket}/ready`, 'yes'))?.ok) return false;
      }
      return true;
    };
    await this.#start('seaweedfs/bin/weed', args, ready);
    return { url: `s3://private/cache?endpoint=${endpoint}`, endpoint, port, call };
  }
}
