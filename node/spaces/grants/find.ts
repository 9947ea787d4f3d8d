import { quote, Refusal } from '../../../did/refusal.ts'
import { bare } from '../space.ts'
import type { Spaces } from '../spaces.ts'
import type { GrantRow } from './book.ts'
import type { RequestRow } from './requests.ts'

const SHORTEST_ID = 6

/** A grant or a request, by its id or the beginning of that. One that `isVisible` rules out does not exist. */
export async function findGrant(
  { grants, requests }: Spaces,
  typed: string,
  isVisible: (row: GrantRow | RequestRow) => boolean = () => true,
): Promise<GrantRow | RequestRow> {
  const start = typed.replace(/^sha-256:/, '')
  const found =
    start.length >= SHORTEST_ID && /^[\w-]+$/.test(start)
      ? [
          ...(await grants.beginning(start)),
          ...requests.table.all().filter(({ id }) => bare(id).startsWith(start)),
        ]
      : []
  const [one, another] = found.filter(isVisible)
  if (one !== undefined && another === undefined) return one
  const [code, fault] =
    one === undefined ? (['not_found', 'no'] as const) : (['invalid_input', 'more than one'] as const)
  throw new Refusal(code, `${fault} grant or request has the id ${quote(typed)}`, {
    hint:
      start.length < SHORTEST_ID
        ? `Give at least ${SHORTEST_ID} characters of it.`
        : 'See "anp-node grant list --all". A request that is approved becomes a grant with an id of its own.',
  })
}

/** A peer's request for one of this node's spaces. */
export async function requireRequest(spaces: Spaces, typed: string): Promise<RequestRow> {
  const row = await findGrant(spaces, typed)
  if ('wish' in row && row.role === 'given') return row
  throw new Refusal(
    'invalid_input',
    `that is ${'wish' in row ? "this node's own request" : 'a grant, and no request'}`,
    {
      hint: 'To end it, use "anp-node grant revoke".',
    },
  )
}
