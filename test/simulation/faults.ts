import type { Promised } from './world.ts'

/** Mistakes that someone could make, each with the promise that it breaks. */
export const FAULTS: Record<string, [Promised, file: string, text: string, instead: string]> = {
  'an answer before its sync': [
    'stored',
    'node/core/gate/gate.ts',
    'await this.#core.transact((work) => this.#decide(work, call, claim, served))',
    `await new Promise((early, fail) => this.#core.transact(async (work) => {
      const decided = await this.#decide(work, call, claim, served)
      if (served.method.answer === undefined) early(decided)
      return decided
    }).then(early, fail))`,
  ],
  'a task that is accepted before its sync': [
    'stored',
    'node/core/gate/gate.ts',
    'await this.#core.transact((work) => this.#decide(work, call, claim, served))',
    `await new Promise((early, fail) => this.#core.transact(async (work) => {
      const decided = await this.#decide(work, call, claim, served)
      if (name === 'anpnode.task.submit' && decided.result && !call.brief) early({ isEarly: true })
      return decided
    }).then(early, fail))
    if (outcome.isEarly)
      return reply(id, { result: { task_id: call.input.task_id, state: 'accepted', seq: '1', attempt: '0' } })`,
  ],
  'an outbox that a restart forgets': [
    'stored',
    'node/core/outbox/outbox.ts',
    'for (const entry of page) take(...entry)',
    'void page',
  ],
  'a nonce that is not spent': ['once', 'node/core/gate/gate.ts', '    spendNonce()\n', ''],
  'an idempotency key that is not kept': [
    'once',
    'node/tasks/requester/delegate.ts',
    'if (key !== undefined) work.put(key,',
    'if (false) work.put(key,',
  ],
  'a handler that runs again after a crash': [
    'once',
    'node/tasks/worker/finish.ts',
    'task.attempt >= task.maxAttempts &&',
    'false &&',
  ],
  'a rule that admits anyone': [
    'closed',
    'node/tasks/access.ts',
    '&& tasks.peers.admits(offer.allow, caller)) return { offer }',
    ') return { offer }',
  ],
  'a signature that is not checked': [
    'closed',
    'protocol/origin-proof.ts',
    '!check(key, signature, base)',
    'false',
  ],
  'a budget that does not bind': [
    'closed',
    'node/ledger/budgets/budgets.ts',
    'for (const [key, most] of bounds) work.tally(key, 0n, most)',
    '',
  ],
  'a skipped status check': [
    'revoked',
    'node/trust/verifier.ts',
    'return isSet ? entry.purpose : undefined',
    'return undefined',
  ],
  'a grant whose end is overlooked': [
    'revoked',
    'node/spaces/grants/access.ts',
    'if (ended !== undefined) return { code: ended.code,',
    'if (false) return { code: ended.code,',
  ],
  'a document that is cached for ever': [
    'revoked',
    'node/core/documents.ts',
    'const MAX_AGE_MS = 5 * 60_000',
    'const MAX_AGE_MS = 5e9',
  ],
  'an output that is not held to its receipt': [
    'provable',
    'protocol/receipt.ts',
    'if (subject[field] !== facts[field]) {',
    'if (false) {',
  ],
  'a restore that revives a grant': ['revoked', 'node/repair.ts', 'await revokeAgain(spaces, later)', '0'],
  'a restore that brings back what was forgotten': [
    'forgotten',
    'node/repair.ts',
    'await forgetAgain(spaces, later)',
    '0',
  ],
  'a restore after which old requests pass for new': [
    'once',
    'node/repair.ts',
    'await openEpoch(tasks, later)',
    '',
  ],
  'a service that is called again after a lost answer': [
    'once',
    'node/bridges/wrap/services.ts',
    'new CutOff(error.mayHaveArrived,',
    'new CutOff(false,',
  ],
  'a crawl that leaves its site': [
    'closed',
    'node/directory/crawl/address.ts',
    'if (!isBelow && !url.href',
    'if (false && !url.href',
  ],
  'a follower that loses its place in a feed': [
    'stored',
    'node/directory/following.ts',
    'for (const entry of entries) {',
    'for (const entry of entries.slice(1)) {',
  ],
  'a revision that forgetting leaves behind': [
    'forgotten',
    'node/spaces/install.ts',
    'const { key, content } = revision\n  work.delete(revisionKey(space, key, revision.revision))',
    'const { key, content } = revision',
  ],
}
