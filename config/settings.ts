import { isIP } from 'node:net'
import { z } from 'zod'
import { count, duration, endpoint, oneOf, PublicUrl, port, size, text } from './fields.ts'
import { attachmentSettings } from './sections/attachments.ts'
import { bridgeSettings } from './sections/bridges.ts'
import { crawlSettings } from './sections/crawl.ts'
import { declaredSettings } from './sections/declared.ts'
import { directorySettings } from './sections/directory.ts'
import { hiringSettings } from './sections/hiring.ts'
import { hubSettings } from './sections/hub.ts'
import { ledgerSettings } from './sections/ledger.ts'
import { messageSettings } from './sections/messages.ts'
import { monitoringSettings } from './sections/monitoring.ts'
import { p2pSettings } from './sections/p2p.ts'
import { reputationSettings } from './sections/reputation.ts'
import { storeSettings } from './sections/store.ts'

export { PublicUrl }

const NETWORK_ENTRY = /^(?:[A-Za-z0-9.-]+|[0-9A-Fa-f:.]+)(?:\/\d{1,3})?$/

function isNetworkEntry(entry: string): boolean {
  const [address = '', bits] = entry.split('/')
  const family = isIP(address)
  if (bits === undefined) return NETWORK_ENTRY.test(entry) && (family !== 0 || !address.includes(':'))
  return NETWORK_ENTRY.test(entry) && family !== 0 && Number(bits) <= (family === 4 ? 32 : 128)
}

const networkList = z
  .union([z.array(z.string()), z.string().transform((all) => all.split(/[\s,]+/).filter(Boolean))], {
    error: 'must be a list',
  })
  .refine((all) => all.every(isNetworkEntry), 'must list host names, addresses or ranges such as 10.0.0.0/8')

/** Durations come out as milliseconds, sizes as bytes. docs/reference/settings.md says what each one does. */
export const SettingsSchema = z.strictObject({
  name: text.max(200, 'must be at most 200 characters').default('anp-node'),
  description: text.max(2000, 'must be at most 2000 characters').default('An agent served by anp-node'),
  url: PublicUrl.optional(),
  host: text.optional(),
  port: port.optional(),
  didMethod: oneOf('wba', 'web', 'key').default('wba'),
  documentProof: oneOf('base64url', 'multibase').default('base64url'),
  api: z.strictObject({ port: port.prefault(7401), socket: text.optional() }).prefault({}),
  tls: z.strictObject({ cert: text.optional(), key: text.optional() }).prefault({}),
  network: z
    .strictObject({ allow: networkList.prefault([]), ca: text.optional(), timeout: duration.prefault('10s') })
    .prefault({}),
  ...p2pSettings,
  ...hubSettings,
  ...attachmentSettings,
  ...messageSettings,
  ...directorySettings,
  ...crawlSettings,
  ...reputationSettings,
  ...hiringSettings,
  ...ledgerSettings,
  ...bridgeSettings,
  keys: z
    .strictObject({ signer: text.optional(), rootSigner: text.optional(), grace: duration.prefault('1d') })
    .prefault({}),
  trust: z
    .strictObject({ statusMaxAge: duration.prefault('60s'), statusLifetime: duration.prefault('1h') })
    .prefault({}),
  ...storeSettings,
  ...monitoringSettings,
  ...declaredSettings,
  embeddings: z
    .strictObject({ url: endpoint.optional(), model: text.optional(), keyFile: text.optional() })
    .prefault({}),
  tasks: z
    .strictObject({
      deliverWithin: duration.prefault('1d'),
      termsLifetime: duration.prefault('1h'),
      lease: duration.prefault('60s'),
    })
    .prefault({}),
  limits: z
    .strictObject({
      envelope: size.refine((bytes) => bytes >= 65_536, 'must be 64KiB or more').prefault('1MiB'),
      value: size.refine((bytes) => bytes <= 2 ** 27, 'must be 128MiB or less').prefault('32MiB'),
      depth: count.refine((value) => value >= 16 && value <= 512, 'must be from 16 to 512').prefault(64),
      document: size.prefault('256KiB'),
      description: size.prefault('1MiB'),
      credential: size.prefault('64KiB'),
      statusList: size
        .refine((bytes) => bytes >= 16_384 && bytes <= 2 ** 28, 'must be from 16KiB to 256MiB')
        .prefault('16MiB'),
      record: size.prefault('512KiB'),
      artifact: size.prefault('1GiB'),
      operations: count.prefault(10_000),
      /** An import is one write, which is held in memory. */
      importRecords: count.prefault(150_000),
      importSize: size.prefault('128MiB'),
      reviews: count.prefault(1000),
      grants: count.prefault(20_000),
      peerGrants: count.prefault(2000),
      grantLifetime: duration.prefault('365d'),
      grantStored: size.prefault('1GiB'),
      requests: count.prefault(1000),
      replica: size.prefault('20GiB'),
      queuedWrites: count.prefault(10_000),
      proofAge: duration.prefault('300s'),
      clockAhead: duration.prefault('60s'),
      retention: duration.refine((ms) => ms >= 3_600_000, 'must be an hour or more').prefault('30d'),
      rate: count.prefault(20_000),
      peerRate: count.prefault(10_000),
      strangerRate: count.prefault(200),
      lookupRate: count.prefault(20),
      openRequests: count.prefault(1024),
      openBytes: size.prefault('64MiB'),
      connections: count.prefault(16_384),
      requestTime: duration.prefault('30s'),
      openTasks: count.prefault(50_000),
      peerOpenTasks: count.prefault(10_000),
      strangerOpenTasks: count.prefault(2000),
      stored: size.prefault('100GiB'),
      peerStored: size.prefault('20GiB'),
      strangerStored: size.prefault('2GiB'),
      freeSpace: size.prefault('128MiB'),
    })
    .prefault({}),
  shutdown: z.strictObject({ drain: duration.prefault('30s') }).prefault({}),
  log: z
    .strictObject({ level: oneOf('debug', 'info', 'warn', 'error', 'silent').default('info') })
    .prefault({}),
})

export type Settings = z.output<typeof SettingsSchema>
export type SettingsInput = z.input<typeof SettingsSchema>
export type Limits = Settings['limits']

/** Every setting's dotted name. */
export const SETTING_NAMES: string[] = Object.entries(SettingsSchema.shape).flatMap(([name, schema]) => {
  const inner: unknown = 'unwrap' in schema ? schema.unwrap() : schema
  return inner instanceof z.ZodObject ? Object.keys(inner.shape).map((child) => `${name}.${child}`) : [name]
})

/** `limits.proofAge` is `ANP_NODE_LIMITS_PROOF_AGE`. */
export function variableOf(name: string): string {
  return `ANP_NODE_${name.replace(/[A-Z]/g, '_$&').replace('.', '_').toUpperCase()}`
}
