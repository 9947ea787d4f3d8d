import { z } from 'zod'
import { Refusal } from '../../../did/refusal.ts'
import { parseTime } from '../../../did/time.ts'
import { Time } from '../../../protocol/shape.ts'
import { ChosenId } from '../../../protocol/spaces/proposal.ts'
import { type Content, Metadata, RecordKey } from '../../../protocol/spaces/record.ts'
import type { Principal } from '../../core/api/operation.ts'
import { Peer } from '../../identity/index.ts'
import type { Author } from '../draft.ts'
import { type Getter, type Head, readHead } from '../records.ts'
import { requireCopy } from '../remote/reader.ts'
import { authorize, DEFAULT_SPACE, type Space, SpaceName } from '../space.ts'
import { noSuchSpace } from '../space-view.ts'
import type { Spaces } from '../spaces.ts'

export const Key = z
  .string()
  .transform((key) => key.normalize('NFC'))
  .pipe(RecordKey)

export const ProposalId = ChosenId.optional().describe(
  'Makes it safe to repeat: the same id gets the same outcome, for good',
)

/** The members by which a read names its space. */
export const Whose = {
  space: SpaceName.optional().describe('By default `default`, or every space that the peer has granted'),
  from: Peer.optional().describe('The peer whose space it is'),
}

export const AsOf = Time.transform((text) => parseTime(text) as number)
  .optional()
  .describe('Read what was in force at this time')

/** What a caller may say of a record, beside its body. */
export const Said = {
  ...Metadata.shape,
  supersedes: z.array(Key).max(32).optional().describe('Short for links of that kind'),
  untrusted: z
    .boolean()
    .optional()
    .describe("The text is someone else's, such as a web page's, and is marked as imported"),
}
type Said = z.output<z.ZodObject<typeof Said>>

/** The content of a request, and its author if that is not simply whoever asks. */
export function contentOf(
  { proposer }: Spaces,
  principal: Principal,
  { supersedes = [], untrusted, ...said }: Said & Pick<Content, 'body'>,
): { content: Content; author: Author | undefined } {
  const links = [...(said.links ?? []), ...supersedes.map((target) => ({ rel: 'supersedes', target }))]
  // What says nothing is left out, so that it cannot make equal contents differ.
  const members = Object.entries({ ...said, links }).filter(
    ([name, value]) =>
      name === 'body' || (typeof value === 'object' ? JSON.stringify(value).length > 2 : value !== undefined),
  )
  const author = untrusted
    ? { writer: proposer.authorOf(principal).writer, trust: 'imported' as const }
    : undefined
  return { content: Object.fromEntries(members) as Content, author }
}

/** A space to read. The default one may be empty, but another name that has no commit is more likely a typo. */
export function existing(
  { table, copies }: Spaces,
  principal: Principal,
  name: string = DEFAULT_SPACE,
): Space {
  const space = authorize(principal, name)
  copies.checkOpen(name)
  if (table.get(name) !== undefined || name === DEFAULT_SPACE || principal.scope === 'agent') return space
  throw noSuchSpace(name)
}

/** The same, or this node's copy of a peer's space. */
export function existingOrCopy(
  spaces: Spaces,
  principal: Principal,
  { space, from }: z.output<z.ZodObject<typeof Whose>>,
): Promise<Space> | Space {
  return from === undefined
    ? existing(spaces, principal, space)
    : requireCopy(spaces, { principal, from, space })
}

export async function explainAbsence(
  from: Getter,
  space: Space,
  key: string,
  isInForceAsked = false,
): Promise<Refusal> {
  const head: Head | undefined = await readHead(from, space, key)
  if (head?.state === 'forgotten') return new Refusal('forgotten', `${key} has been forgotten`)
  const hint =
    head === undefined
      ? 'See "anp-node memory list" and "anp-node review list".'
      : `See "anp-node memory history ${key}".`
  const what =
    head === undefined
      ? `there is no record ${key} in ${space.name}`
      : isInForceAsked
        ? `${key} was not in force then`
        : `${key} has been removed`
  return new Refusal('not_found', what, { hint })
}
