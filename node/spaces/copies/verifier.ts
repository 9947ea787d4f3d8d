import { digestOf } from '../../../did/digest.ts'
import type { DidDocument } from '../../../did/document.ts'
import type { JsonObject } from '../../../did/json.ts'
import { keyIdOf } from '../../../did/proof.ts'
import type { SignatureCheck } from '../../../did/public-key.ts'
import { readCommit } from '../../../protocol/spaces/recheck.ts'
import { Signers } from '../../../protocol/spaces/signers.ts'
import type { Core } from '../../core/core.ts'
import { pace } from '../../core/pace.ts'
import { type Claim, deferTo } from '../../core/signatures/batch.ts'
import { holdInThread } from '../../core/signatures/thread.ts'
import { readOwnDocuments } from '../../identity/index.ts'
import { readDocuments } from '../documents.ts'
import type { Space } from '../space.ts'
import type { Verified } from './apply.ts'
import { isOwn } from './author.ts'

// Fewer are checked sooner than a thread starts.
const MIN_FOR_THREAD = 128

/** Checks the signatures of what comes for one copy. After a failure it is dropped, with any document that it took. */
export class Verifier {
  readonly signers: Signers
  readonly #core: Core
  readonly #known: Set<string>
  readonly #ownKeys = new Set<string>()
  #ownDocument: DidDocument

  private constructor(core: Core, ownDocument: DidDocument, documents: JsonObject[]) {
    this.#core = core
    this.#ownDocument = ownDocument
    this.signers = new Signers(documents)
    this.#known = new Set(documents.map(digestOf))
  }

  static async open(core: Core, space: Space): Promise<Verifier> {
    // Taken before the reading, so that a change in between is still noticed.
    const { document } = core.self
    return new Verifier(core, document, await readDocuments(core.store, space))
  }

  /** Nobody else can tell this node what its own documents were. */
  lacks(documents: JsonObject[]): boolean {
    return documents.some(
      (one) => !(typeof one.id === 'string' && isOwn(this.#core, one.id)) && !this.#known.has(digestOf(one)),
    )
  }

  /** Returns those that were new. */
  take(documents: JsonObject[]): JsonObject[] {
    const fresh = documents.filter((one) => this.lacks([one]) && this.#known.add(digestOf(one)))
    this.signers.add(fresh)
    return fresh
  }

  async check(commits: JsonObject[], first: number): Promise<Verified[]> {
    await this.#learnOwn()
    if (commits.length < MIN_FOR_THREAD) return this.#read(commits, first)
    const claims: Claim[] = []
    const unproven = await this.#read(commits, first, deferTo(claims))
    // One at a time, a failure is named, and a key id that two documents share is tried under both.
    return (await holdInThread(claims)) ? unproven : this.#read(commits, first)
  }

  /** This node's proposals come back in the commits, signed by whatever key it has had since the copy began. */
  async #learnOwn(): Promise<void> {
    const { self, store } = this.#core
    if (this.#ownDocument === self.document) return
    const { document } = self
    const fresh = (await readOwnDocuments(store)).filter((one) => !this.#known.has(digestOf(one)))
    for (const one of fresh) this.#known.add(digestOf(one))
    this.signers.add(fresh)
    this.#ownDocument = document
  }

  async #read(commits: JsonObject[], first: number, check?: SignatureCheck): Promise<Verified[]> {
    const verified: Verified[] = []
    for (const signed of commits) {
      const { commit, head } = readCommit(signed, this.signers, first + verified.length, check)
      // What this node signed gets its trust back, so that is checked by its keys and by no document.
      if (isOwn(this.#core, commit.issuer) && !this.#ownKeys.has(keyIdOf(signed))) {
        await this.#core.self.verifyPast(signed, `commit ${commit.seq}`)
        this.#ownKeys.add(keyIdOf(signed))
      }
      verified.push({ signed, commit, head })
      await pace()
    }
    return verified
  }
}
