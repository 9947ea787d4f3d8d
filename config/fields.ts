// The kinds of value that settings have.
import { isIP } from 'node:net'
import { z } from 'zod'
import { parseDuration, parseSize } from './units.ts'

type Unit = z.ZodType<number, string | number>

function unit(parse: (text: string) => number | undefined, expected: string, least: number): Unit {
  return z.union([z.string(), z.number()], { error: expected }).transform((given, context) => {
    const value = parse(String(given))
    if (value !== undefined && value >= least) return value
    context.addIssue({ code: 'custom', message: expected })
    return z.NEVER
  })
}

const whole = (text: string): number | undefined => (/^\d{1,9}$/.test(text) ? Number(text) : undefined)
export const duration = unit(
  parseDuration,
  'must be a duration of a second or more, such as 30s, 10m or 7d',
  1000,
)
export const size = unit(parseSize, 'must be a size of 4KiB or more, such as 512KiB or 1GiB', 4096)
export const count = unit(whole, 'must be a whole number above 0', 1)
export const port = unit(whole, 'must be a port number', 0).refine(
  (value) => value <= 65_535,
  'must be at most 65535',
)
export const text = z.string({ error: 'must be text' }).min(1, 'must not be empty')

export const flag = z.union([z.boolean(), z.stringbool()], { error: 'must be true or false' })
export const endpoint = z.url({ protocol: /^https?$/, error: 'must be an http or https URL' })

export function oneOf<const T extends [string, ...string[]]>(
  ...values: T
): z.ZodEnum<{ [V in T[number]]: V }> {
  return z.enum(values, { error: `must be one of ${values.join(', ')}` })
}

export const PublicUrl = text.transform((given, context) => {
  const url = URL.canParse(given) ? new URL(given) : undefined
  let fault: string | undefined
  if (url === undefined || !/^https?:$/.test(url.protocol))
    fault = 'must be a URL such as https://agent.example.com'
  else if (isIP(url.hostname.replace(/[[\]]/g, '')) !== 0)
    fault = 'must have a host name: a DID cannot hold an address'
  else if (!/^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$/.test(url.hostname))
    fault = 'must have only letters, digits, . and - in its host'
  else if (url.protocol === 'http:' && url.hostname !== 'localhost')
    fault = 'must be https, unless on localhost'
  else if (url.search || url.hash || url.username || url.password)
    fault = 'must have no query, fragment or user'
  else if (!/^(\/[\w.-]+)*\/?$/.test(url.pathname))
    fault = 'must have only letters, digits and . _ - in its path'
  else return url.href.replace(/\/$/, '')
  context.addIssue({ code: 'custom', message: fault })
  return z.NEVER
})

/** A list, or in a variable, its items with spaces between them. */
export const words = z.union(
  [z.array(z.string()), z.string().transform((all) => all.split(/\s+/).filter(Boolean))],
  {
    error: 'must be a list',
  },
)
