import { z } from 'zod'
import { digestOf } from '../../did/digest.ts'
import type { JsonObject } from '../../did/json.ts'
import { AnyJson, AnyObject, Digest, Time } from '../shape.ts'
import { AutomergeBytes } from './mergeable.ts'

export const KINDS = [
  'profile',
  'memory',
  'task',
  'artifact',
  'role',
  'skill',
  'evidence',
  'feedback',
] as const

const KIND = `(?:${KINDS.join('|')}|x-[a-z0-9][a-z0-9.-]{0,39})`

export const Kind = z
  .string()
  .regex(new RegExp(`^${KIND}$`), `must be one of ${KINDS.join(', ')}, or x-<vendor>`)

/** A key outlives its record in commits and tombstones, so it should say nothing that may have to be forgotten. */
export const RecordKey = z
  .string()
  .regex(
    new RegExp(`^${KIND}/[\\p{L}\\p{N}][\\p{L}\\p{M}\\p{N}_.:@+=/-]{0,199}$`, 'u'),
    `must be <kind>/<id>, such as profile/name. A kind is one of ${KINDS.join(', ')}, or x-<vendor>; an id has up to 200 letters, digits and _ . : @ + = / -`,
  )
  .refine((key) => key === key.normalize('NFC'), 'must be in Unicode form NFC')

export const kindOf = (key: string): string => key.slice(0, key.indexOf('/'))

/** Standing instructions, which nobody changes without an operator's review. */
export const isGoverned = (key: string): boolean => key.startsWith('role/') || key.startsWith('skill/')

/** From the most trusted to the least. */
export const TRUSTS = ['owner', 'agent', 'peer', 'imported'] as const
export const Trust = z.enum(TRUSTS, { error: `must be one of ${TRUSTS.join(', ')}` })
export type Trust = z.output<typeof Trust>

export const isOthers = (trust: Trust): boolean => trust === 'peer' || trust === 'imported'

/** Begins the writer of what an import wrote, which no token or peer can be. The format's name follows. */
export const IMPORTER = 'import:'

const Label = z.string().min(1).max(256)
const Share = z.number().min(0).max(1)

export const Scope = z.strictObject({
  organisation: Label.optional(),
  user: Label.optional(),
  project: Label.optional(),
  agent: Label.optional(),
  session: Label.optional(),
})
export type Scope = z.output<typeof Scope>

const Contributor = z.strictObject({
  id: z.string().min(1).max(600),
  kind: z.enum(['human', 'agent', 'system']),
  contribution: Label.optional(),
  name: Label.optional(),
  at: Time.optional(),
})

const Evidence = z.strictObject({
  ref: z.string().min(1).max(2048),
  relation: z.enum(['observed', 'stated', 'inferred', 'derived']).optional(),
})

const Link = z
  .strictObject({ rel: Label, target: z.string().min(1).max(2048), version: Label.optional() })
  .refine(
    ({ rel, target }) => rel !== 'supersedes' || RecordKey.safeParse(target).success,
    'must supersede a record key',
  )

export const MAX_EVIDENCE = 200
export const MAX_LINKS = 64
export const MAX_TAGS = 64
export const MAX_CONTRIBUTORS = 64

/** What a writer says of a body. All of it is the writer's claim. */
export const Metadata = z.strictObject({
  origin: z.string().min(1).max(2048).optional().describe('The store or system that it first came from'),
  mediaType: z
    .string()
    .regex(/^[\w.+-]{1,100}\/[\w.+-]{1,100}(;[ -~]{0,100})?$/, 'must be a media type such as text/markdown')
    .optional(),
  type: Label.optional().describe('Such as fact, preference or event'),
  title: z.string().min(1).max(1000).optional(),
  path: z.string().min(1).max(1000).optional(),
  tags: z.array(z.string().min(1).max(128)).max(MAX_TAGS).optional(),
  scope: Scope.optional(),
  contributors: z.array(Contributor).max(MAX_CONTRIBUTORS).optional(),
  channel: Label.optional().describe('Where it was learnt, such as email'),
  confidence: Share.optional(),
  salience: Share.optional(),
  consent: z.enum(['granted', 'withdrawn']).optional(),
  evidence: z.array(Evidence).max(MAX_EVIDENCE).optional(),
  links: z.array(Link).max(MAX_LINKS).optional(),
  validFrom: Time.optional(),
  validUntil: Time.optional(),
  retainUntil: Time.optional().describe('When it is forgotten'),
  conflictKey: Label.optional().describe(
    'Names the question that it answers, of which one answer holds at a time',
  ),
  extensions: AnyObject.optional(),
})
export type Metadata = z.output<typeof Metadata>

export const Content = Metadata.extend({
  body: AnyJson,
  automerge: AutomergeBytes.optional().describe(
    'Of a record that merges: the Automerge document whose value is the body',
  ),
})
export type Content = z.output<typeof Content>

/** A content less its encoded bytes, in which a screen for secrets and instructions could only find accidents. */
export function readable(content: Content): JsonObject {
  const { automerge: _, ...rest } = content
  return rest as JsonObject
}

/** The body of an artifact, whose bytes lie in the blob store. */
export const ArtifactBody = z.strictObject({ digest: Digest, size: z.int().min(0) })

export function supersededIn({ links = [] }: Content): string[] {
  return [...new Set(links.filter(({ rel }) => rel === 'supersedes').map(({ target }) => target))]
}

/** All that a commit holds of a record. Once the salt is erased, no guess at the content can be checked against it. */
export function recordDigest(key: string, salt: string, content: Content): string {
  return digestOf({ type: 'Record', version: '1', key, salt, content })
}
