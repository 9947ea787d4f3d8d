import { z } from 'zod'
import { digestOf } from '../../../did/digest.ts'
import { isObject, type Json, type JsonObject } from '../../../did/json.ts'
import { addProof, verifyProof } from '../../../did/proof.ts'
import { Refusal } from '../../../did/refusal.ts'
import { type Signer, seedSigner } from '../../../did/signer.ts'
import { AnyObject, readShape, Time } from '../../../protocol/shape.ts'
import { readMultikey, rootKeyId } from '../own-document.ts'
import { openLock, RootFile, readKeyFile, unseal } from './key-file.ts'

/** A DID document, and how a root is to sign it. */
export const Draft = z.object({
  document: AnyObject,
  rootKey: z.string(),
  created: Time,
  form: z.enum(['base64url', 'multibase']),
})
export type Draft = z.output<typeof Draft>

/** What a node asks of its offline root. It holds no secret. */
export const KeyRequest = z.object({
  type: z.literal('KeyRequest'),
  version: z.literal('1'),
  drafts: z.array(Draft).min(1).max(4),
})
export type KeyRequest = z.output<typeof KeyRequest>

export const KeyAnswer = z.object({
  type: z.literal('KeyAnswer'),
  version: z.literal('1'),
  documents: z.array(AnyObject).min(1).max(4),
})
export type KeyAnswer = z.output<typeof KeyAnswer>

export function readRequest(json: Json, name: string): KeyRequest {
  if (isObject(json) && json.type === 'KeyRequest') return readShape(KeyRequest, json, name)
  throw new Refusal('invalid_input', `${name} is not a request for the root`, {
    hint: 'Give the file that --request wrote on the node.',
  })
}

/** What a signature on it would mean, read from the document itself, since the node may be the one that was broken into. */
export function describeDraft({ document, created }: Draft): string {
  const { id, deactivated, successorDid, movedTo } = document
  const members = (name: string, field: string): string =>
    [document[name]]
      .flat()
      .map((one) => JSON.stringify(isObject(one) ? (one[field] ?? one) : one))
      .join(', ')
  const heir = successorDid ?? movedTo
  const end = heir === undefined ? 'ENDS for good' : `hands over to ${JSON.stringify(heir)}`
  const keys = `has the keys (signing, root, then any in its grace period) ${members('verificationMethod', 'publicKeyMultibase')}`
  const what =
    deactivated === true ? end : `${keys}, and is reached at ${members('service', 'serviceEndpoint')}`
  return `From ${created}, ${JSON.stringify(id)} ${what}`
}

export const keyIdOf = ({ document }: Draft): string => rootKeyId(document.id as string)

export function signDraft({ document, created, form }: Draft, root: Signer): Promise<JsonObject> {
  return addProof(document, root, Date.parse(created), form)
}

/** Whether this is the draft, signed as it asked and with nothing changed. */
export function answers(draft: Draft, signed: JsonObject): boolean {
  const { proof: _proof, ...unsigned } = signed
  try {
    const keyOf = (keyId: string): ReturnType<typeof readMultikey> =>
      readMultikey(keyId === keyIdOf(draft) ? draft.rootKey : '')
    const { createdMs } = verifyProof(signed, keyOf, 'document')
    return createdMs === Date.parse(draft.created) && digestOf(unsigned) === digestOf(draft.document)
  } catch {
    return false
  }
}

export interface OfflineRoot {
  publicKey: string
  sign(request: KeyRequest): Promise<KeyAnswer>
}

/** Opens a root file. It needs no node and no network, so it can run where the root is kept. */
export async function openRootFile(path: string, passphrase: string | undefined): Promise<OfflineRoot> {
  const file = readKeyFile(RootFile, path)
  const seed = unseal(
    await openLock(file, ['root', file.root], passphrase, path),
    'root',
    file.root,
  ) as Uint8Array
  const { publicKey } = file.root
  return {
    publicKey,
    async sign({ drafts }) {
      const other = drafts.find(({ rootKey }) => rootKey !== publicKey)
      if (other !== undefined) {
        throw new Refusal(
          'conflict',
          `${path} holds the root ${publicKey}, but the node's is ${other.rootKey}`,
          {
            hint: 'Give the file that "anp-node key offline" last wrote for this node.',
          },
        )
      }
      const documents = await Promise.all(
        drafts.map((draft) => signDraft(draft, seedSigner(seed, keyIdOf(draft)))),
      )
      return { type: 'KeyAnswer', version: '1', documents }
    },
  }
}
