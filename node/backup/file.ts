// The file of a backup: its frames, in gzip, in age.
import { createReadStream, statSync } from 'node:fs'
import { pipeline, Readable } from 'node:stream'
import { createGunzip, createGzip } from 'node:zlib'
import { codeOf, messageOf, Refusal } from '../../did/refusal.ts'
import { unlockOf } from '../identity/index.ts'
import { damaged, encodeFrames, type Frame, type Header, type Totals } from './frames.ts'
import { type Destination, type Loaded, loadFrames, type Summary, summaryOf } from './load.ts'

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
export function readBackup(path: string, passphrase: string, into?: Destination): Promise<Loaded> {
  return loadFrames(decrypt(path, passphrase), into)
}
