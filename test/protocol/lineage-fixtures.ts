import { digestOf } from '../../did/digest.ts'
import type { JsonObject } from '../../did/json.ts'
import { addProof } from '../../did/proof.ts'
import { timestamp } from '../../did/time.ts'
import type { Commit } from '../../protocol/spaces/commit.ts'
import { type LineageRecord, signHead } from '../../protocol/spaces/lineage.ts'
import type { Operation, Proposal } from '../../protocol/spaces/proposal.ts'
import { recordDigest } from '../../protocol/spaces/record.ts'
import { NOW_MS, type Party } from '../did/fixtures.ts'

/** Signs whatever it is told to, with no kernel in the way, as a faulty writer would. */
export class Chronicle {
  writer: Party
  readonly documents: JsonObject[]
  readonly commits: JsonObject[] = []
  readonly records: LineageRecord[] = []
  readonly #revisions = new Map<string, number>()
  #id: string | null = null
  #epoch = 0
  head: string | undefined

  constructor(writer: Party) {
    this.writer = writer
    this.documents = [writer.json]
  }

  static async open(writer: Party): Promise<Chronicle> {
    const chronicle = new Chronicle(writer)
    await chronicle.commit([{ op: 'create' }])
    return chronicle
  }

  /** Signs from now on as another party, or with other keys. */
  become(writer: Party, ...more: JsonObject[]): void {
    this.writer = writer
    this.documents.push(writer.json, ...more)
  }

  async commit(operations: Operation[], proposal: Partial<Proposal> = {}, changes: Partial<Commit> = {}) {
    const { did, signer } = this.writer
    const seq = this.commits.length
    if (operations[0]?.op === 'fence' || operations[0]?.op === 'decline') this.#epoch++
    const revisions = operations.flatMap((operation) => {
      if (!('key' in operation)) return []
      const revision = (this.#revisions.get(operation.key) ?? 0) + 1
      this.#revisions.set(operation.key, revision)
      return revision
    })
    const commit: Commit = {
      type: 'Commit',
      version: '1',
      issuer: did,
      space: this.#id,
      parent: this.head ?? null,
      seq,
      epoch: this.#epoch,
      at: timestamp(NOW_MS + seq),
      proposal: {
        type: 'Proposal',
        version: '1',
        id: `p-${seq}`,
        space: this.#id,
        proposer: did,
        authority: 'owner',
        base: this.head,
        operations,
        ...proposal,
      },
      revisions,
      ...changes,
    }
    this.head = digestOf(commit)
    this.#id ??= this.head
    this.commits.push(JSON.parse(JSON.stringify(await addProof(commit, signer, NOW_MS))))
  }

  async put(key: string, body: string, proposal?: Partial<Proposal>, changes?: Partial<Commit>) {
    const salt = `salt-${this.commits.length}`
    await this.commit([{ op: 'put', key, digest: recordDigest(key, salt, { body }) }], proposal, changes)
    this.records.push({ key, revision: this.#revisions.get(key) as number, salt, content: { body } })
  }

  async file() {
    const { documents, commits, records, writer } = this
    const state = { id: this.#id as string, seq: commits.length - 1, head: this.head as string }
    const head = await signHead(
      'default',
      { ...state, epoch: 0, schema: 0, writer: null },
      writer,
      NOW_MS + 1000,
    )
    return { type: 'Lineage', version: '1', name: 'default', documents, commits, records, head }
  }
}
