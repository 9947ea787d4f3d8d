import { z } from 'zod'
import { duration, endpoint, flag, text } from '../fields.ts'

export const LEVEL = 'level'

export function withoutPassword(url: string): string {
  // A user's name may have an @, as some hosts demand, and so may a password in the query, which therefore goes first.
  // The last step is for a mistyped URL, which is the kind that errors show.
  return url
    .replace(/((?:^|[?&;\s"])\w*password\s*=)[^&]*/gi, '$1…')
    .replace(/(:\/\/[^:/]*):.*@/, '$1:…@')
    .replace(/(password\s*=)[^&]*/gi, '$1…')
}

const StoreUrl = text.superRefine((given, context) => {
  if (given === LEVEL) return
  const url = /^postgres(?:ql)?:\/\//.test(given) && URL.canParse(given) ? new URL(given) : undefined
  if (url === undefined)
    context.addIssue(
      'must be level, or a URL such as postgres://user@host/database with any odd character percent-encoded',
    )
  else if (!/^[a-z_][a-z0-9_]{0,62}$/.test(url.searchParams.get('schema') ?? 'any'))
    context.addIssue('must have a schema of lower-case letters, digits and _')
})

const BucketUrl = endpoint
  .refine(
    (given) => /^https?:\/\/[^/@?#]+(\/[\w-][\w.-]*)+\/?$/.test(given),
    'must name a bucket, and may name a folder in it, as in https://s3.example.com/bucket/node',
  )
  .transform((given) => given.replace(/\/$/, ''))

export const storeSettings = {
  store: z
    .strictObject({
      url: StoreUrl.default(LEVEL),
      lease: duration.prefault('15s'),
      compression: flag.prefault(true),
    })
    .prefault({}),
  blobs: z
    .strictObject({
      url: BucketUrl.optional(),
      region: text.default('us-east-1'),
      keyId: text.optional(),
      secret: text.optional(),
    })
    .prefault({}),
}
