import { digestOf } from '../../../did/digest.ts'
import type { JsonObject } from '../../../did/json.ts'
import { keyIdOf } from '../../../did/proof.ts'
import { readCommit } from '../../../protocol/spaces/recheck.ts'
import { Signers } from '../../../protocol/spaces/signers.ts'
import type { Core } from '../../core/core.ts'
import { readDocuments } from '../documents.ts'
import { pace } from '../search/pace.ts'
import type { Space } from '../space.ts'
import type { Verified } from './apply.ts'
import { isOwn } from './author.ts'

/** Checks the signatures of what comes for one copy. After a failure it is dropped, with any document that it took. */
export class Verifier {
  readonly signers: Signers
  readonly #core: Core
  readonly #known: Set<string>
  readonly #ownKeys = new Set<string>()

  private constructor(core: Core, documents: JsonObject[]) {
    this.#core = core
    this.signers = new Signers(documents)
    this.#known = new Set(documents.map(digestOf))
  }

  static async open(core: Core, space: Space): Promise<Verifier> {
    return new Verifier(core, await readDocuments(core.store, space))
  }

  /** Returns those that were new. Nobody else can tell this node what its own documents were. */
  take(documents: JsonObject[]): JsonObject[] {
    const known = this.#known
    const fresh = documents.filter(
      (one) =>
        !(typeof one.id === 'string' && isOwn(this.#core, one.id)) &&
        known.size < known.add(digestOf(one)).size,
    )
    this.signers.add(fresh)
    return fresh
  }

  async check(commits: JsonObject[], first: number): Promise<Verified[]> {
    const verified: Verified[] = []
    for (const signed of commits) {
      const { commit } = readCommit(signed, this.signers, first + verified.length)
      // What this node signed gets its trust back, so that is checked by its keys and by no document.
      if (isOwn(this.#core, commit.issuer) && !this.#ownKeys.has(keyIdOf(signed))) {
        await this.#core.self.verifyPast(signed, `commit ${commit.seq}`)
        this.#ownKeys.add(keyIdOf(signed))
      }
      verified.push({ signed, commit })
      await pace()
    }
    return verified
  }
}
