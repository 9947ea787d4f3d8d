import { Refusal } from '../../did/refusal.ts'
import { isUnadmitted, WireRefusal } from '../../protocol/errors.ts'
import type { Finding } from '../identity/index.ts'
import type { Directory } from './directory.ts'
import { MEMBER_PREFIX, type Member } from './row.ts'

const SKIPS_MATTER_FOR_MS = 86_400_000

/** A directory's failure, with its cure. The command is made here, so that a directory cannot put words in it. */
export function explain({ core }: Directory, did: string, error: Refusal): Refusal {
  const { code, message } = error
  if (code === 'unsupported' && (error instanceof WireRefusal || core.lineage.same(did, core.self.did))) {
    return new Refusal(code, `${did} is not a directory`, {
      hint: 'Its operator must start it with --directory WHO, or set directory.allow in anp-node.yaml.',
    })
  }
  if (!isUnadmitted(error)) return new Refusal(code, `the directory ${did}: ${message}`, { hint: error.hint })
  const admit = `its operator can run: anp-node directory admit ${core.self.did}`
  return new Refusal(code, `the directory ${did} refuses this node: ${message}`, {
    hint:
      code === 'forbidden'
        ? `To let it in, ${admit}`
        : `Get such a credential and store it with "anp-node credential add FILE". Or ${admit}`,
  })
}

/** What is wrong between this node and the directories that it has joined or follows. */
export function findTroubles(directory: Directory): Finding[] {
  const { memberships, following, access } = directory
  const findings: Finding[] = []
  const parts = [
    ['listing', memberships, "this node's listing is not up to date"],
    ['federation', following, 'a followed directory is not being read'],
  ] as const
  for (const [name, { links, table }, effect] of parts) {
    for (const [did, { fault }] of links) {
      if (fault === undefined || table.get(did) === undefined) continue
      const { message, hint } = explain(directory, did, fault)
      findings.push({ name, status: 'warn', message: `${effect}: ${message}`, hint })
    }
  }
  if (access.trouble !== undefined)
    findings.push({
      name: 'directory',
      status: 'warn',
      message: access.trouble,
      hint: 'Give its DID, or correct it.',
    })
  return findings
}

/** A flag is saved at the first start only, so a directory can come back as a plain node by mistake. */
export async function warnOfStranded({ core }: Directory): Promise<void> {
  const some = await core.store.scan({ prefix: MEMBER_PREFIX, limit: 1000 })
  const untilMs = Math.max(0, ...some.map(([, text]) => (JSON.parse(text) as Member).untilMs))
  const message =
    'directory.allow is empty, so the members of the directory that this node was are not listed'
  core.troubles.push(() => (core.clock.now() < untilMs ? message : undefined))
}

export async function examine(directory: Directory): Promise<Finding[]> {
  const { core, memberships, following } = directory
  await memberships.confirm(core.settings.network.timeout)
  const findings = findTroubles(directory)
  const warn = (name: string, message: string, hint: string): number =>
    findings.push({ name, status: 'warn', message, hint })
  const listed = memberships.table.all().filter(({ use }) => use === 'listed')
  const [omitted] = listed.length > 0 ? memberships.author.draft().omitted : []
  if (omitted !== undefined) {
    const hint =
      'A listing holds 64 offers and 32KiB. Join again without --show to stop showing a credential.'
    warn('listing', `the listing leaves out ${omitted}`, hint)
  }
  for (const { did, skipped } of following.table.all()) {
    if (skipped === undefined || core.clock.now() > skipped.atMs + SKIPS_MATTER_FOR_MS) continue
    const message = `${skipped.count} entries from ${did} were refused, the last since ${skipped.reason}`
    warn('federation', message, 'If it keeps on, stop with "anp-node directory unfederate PEER".')
  }
  const counts = [
    ['listing', 'directories that hold the listing', listed.length],
    ['federation', 'directories followed', following.table.all().length],
  ] as const
  for (const [name, what, count] of counts) {
    if (count > 0 && !findings.some((one) => one.name === name))
      findings.push({ name, status: 'ok', message: `${what}: ${count}` })
  }
  return findings
}

export function checkIsHost({ isHost }: Directory): void {
  if (isHost) return
  throw new Refusal('unsupported', 'this node is not a directory', {
    hint: 'Restart it with --directory WHO, or set directory.allow in anp-node.yaml. To use one, see "anp-node directory join".',
  })
}
