// The file of a backup: its frames, in gzip, in age.
import { createHash } from 'node:crypto'
import { createReadStream, statSync } from 'node:fs'
import { pipeline, Readable } from 'node:stream'
import { createGunzip, createGzip } from 'node:zlib'
import { codeOf, messageOf, Refusal } from '../../did/refusal.ts'
import type { Bucket } from '../core/buckets/bucket.ts'
import { checkFormat } from '../core/store/format.ts'
import type { Store } from '../core/store/store.ts'
import { unlockOf } from '../identity/index.ts'
import { damaged, decodeFrames, encodeFrames, type Frame, type Header, type Totals } from './frames.ts'

export type Summary = Pick<Header, 'did' | 'createdAt'> & Totals & { format: number }

const ignore = (): void => {}
const toWeb = (stream: Readable): ReadableStream<Uint8Array> =>
  Readable.toWeb(stream) as ReadableStream<Uint8Array>

export interface Passphrases {
  /** That of the file. Without one, it is whatever opens the node's keys. */
  backup: string | undefined
  /** That of the node's keys, if one is set. */
  node: string | undefined
}

/** Writes the frames with what opens their keys, so that the file and its passphrase are all that a restore needs. */
export async function writeBackup(
  frames: AsyncGenerator<Frame>,
  passphrases: Passphrases,
  write: (bytes: Uint8Array) => Promise<unknown>,
): Promise<Summary> {
  try {
    const header = (await frames.next()).value?.value as Header
    const unlock = await unlockOf(header.keys, passphrases.node, 'the node')
    let totals: Totals | undefined
    async function* whole(): AsyncGenerator<Frame> {
      yield { kind: 'header', value: { ...header, unlock } }
      for await (const frame of frames) {
        if (frame.kind === 'end') totals = frame.value
        yield frame
      }
    }
    const { Encrypter } = await import('age-encryption')
    const age = new Encrypter()
    age.setPassphrase((passphrases.backup ?? unlock).normalize('NFKC'))
    const packed = pipeline(
      Readable.from(encodeFrames(whole()), { objectMode: false }),
      createGzip({ level: 1 }),
      ignore,
    )
    for await (const chunk of await age.encrypt(toWeb(packed))) await write(chunk)
    return summaryOf(header, totals as Totals)
  } finally {
    await frames.return(undefined)
  }
}

const summaryOf = ({ did, createdAt, format }: Header, totals: Totals): Summary => ({
  did,
  createdAt,
  format: Number(format),
  ...totals,
})

async function* decrypt(path: string, passphrase: string): AsyncGenerator<Uint8Array> {
  if (!statSync(path, { throwIfNoEntry: false })?.isFile())
    throw new Refusal('not_found', `there is no file ${path}`, {
      hint: 'Name one that "anp-node backup" wrote.',
    })
  const { Decrypter } = await import('age-encryption')
  const age = new Decrypter()
  age.addPassphrase(passphrase.normalize('NFKC'))
  const file = createReadStream(path)
  try {
    const plain = await age.decrypt(toWeb(file)).catch((error: unknown) => {
      if (codeOf(error) === 'EACCES') throw error
      if (!/no identity matched/.test(messageOf(error)))
        throw new Refusal('invalid_input', `${path} is no backup, or its beginning is damaged`, {
          hint: 'Name one that "anp-node backup" wrote.',
        })
      throw new Refusal('wrong_passphrase', `the passphrase does not open ${path}`, {
        hint: 'Give the one that it was made with, in --passphrase-file or ANP_NODE_PASSPHRASE.',
      })
    })
    try {
      yield* pipeline(
        Readable.from(plain, { objectMode: false }),
        createGunzip(),
        ignore,
      ) as AsyncIterable<Uint8Array>
    } catch {
      throw damaged('it has been changed or cut short')
    }
  } finally {
    file.destroy()
  }
}

/** Reads a backup to its end, into a store and a bucket where those are given. */
export async function readBackup(
  path: string,
  passphrase: string,
  into?: { store: Store; bucket: Bucket },
): Promise<{ header: Header; summary: Summary & { damagedBlobs: number } }> {
  const frames = decodeFrames(decrypt(path, passphrase))
  try {
    const header = (await frames.next()).value?.value as Header
    checkFormat(header.format, undefined, 'backup')
    await unlockOf(header.keys, header.unlock, 'the backup')
    let totals: Totals | undefined
    let damagedBlobs = 0
    for (let next = await frames.next(); !next.done; next = await frames.next()) {
      const { kind, value } = next.value
      if (kind === 'entries') await into?.store.commit({ put: value })
      if (kind === 'blob' && !(await readBlob(frames, value, into?.bucket))) damagedBlobs++
      if (kind === 'end') totals = value
    }
    return { header, summary: { ...summaryOf(header, totals as Totals), damagedBlobs } }
  } finally {
    await frames.return(undefined)
  }
}

/** Says whether the blob is sound, as far as can be told. One that is not must not keep all else from being restored. */
async function readBlob(
  frames: AsyncGenerator<Frame>,
  { name, size }: { name: string; size: number },
  bucket?: Bucket,
): Promise<boolean> {
  const hash = createHash('sha256')
  let left = size
  async function* chunks(): AsyncGenerator<Uint8Array> {
    while (left > 0) {
      const frame = (await frames.next()).value as Frame
      if (frame.kind !== 'bytes') return
      left -= frame.value.length
      hash.update(frame.value)
      yield frame.value
    }
  }
  if (bucket === undefined) for await (const _chunk of chunks());
  else await bucket.put(name, size, chunks())
  if (left > 0) await bucket?.remove(name)
  // An artifact is named by its digest.
  return left > 0 || name.startsWith('attachments/') || name.endsWith(`/${hash.digest('hex')}`)
}
