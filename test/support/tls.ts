import { writeFileSync } from 'node:fs'
import { request } from 'node:http'
import { createServer } from 'node:https'
import { join } from 'node:path'
import { generate } from 'selfsigned'
import { freePort, listenOnLoopback } from './processes.ts'

/** A certificate for `host` that is its own authority, as PEM text and as files in `folder`. */
export async function createCertificate(folder: string, name = 'localhost', host = 'localhost') {
  const { cert, private: key } = await generate([{ name: 'commonName', value: host }], {
    keyType: 'ec',
    algorithm: 'sha256',
    notBeforeDate: new Date(Date.now() - 86_400_000),
    extensions: [
      { name: 'basicConstraints', cA: true },
      { name: 'subjectAltName', altNames: [{ type: 2, value: host }] },
    ],
  })
  const certFile = join(folder, `${name}.crt`)
  const keyFile = join(folder, `${name}.key`)
  writeFileSync(certFile, cert)
  writeFileSync(keyFile, key, { mode: 0o600 })
  return { cert, key, certFile, keyFile }
}

/** Ends TLS and passes requests on to `route.port`, under the backend's own Host, as nginx does by default. */
export async function startTlsProxy({ cert, key }: { cert: string; key: string }) {
  const route: { port?: number; strip: string } = { strip: '' }
  const server = createServer({ cert, key }, (incoming, outgoing) => {
    const { method, url = '', headers } = incoming
    if (route.port === undefined) return void outgoing.writeHead(502).end()
    const onward = {
      host: '127.0.0.1',
      port: route.port,
      method,
      path: url.slice(route.strip.length) || '/',
      headers: { ...headers, host: `127.0.0.1:${route.port}`, 'x-forwarded-for': '127.0.0.1' },
    }
    incoming.pipe(
      request(onward, (answer) =>
        answer.pipe(outgoing.writeHead(answer.statusCode ?? 502, answer.headers)),
      ).on('error', () => outgoing.destroy()),
    )
  })
  const { port, close } = await listenOnLoopback(server)
  return { url: `https://localhost:${port}`, route, close }
}

/** The flags of a node that serves HTTPS on localhost, and the certificate that others must trust for it. */
export async function httpsFlags(folder: string) {
  const { certFile, keyFile } = await createCertificate(folder)
  const port = String(await freePort())
  return {
    certFile,
    flags: [
      '--url',
      `https://localhost:${port}`,
      '--port',
      port,
      '--tls-cert',
      certFile,
      '--tls-key',
      keyFile,
    ],
  }
}
