import type { Json } from '../../../did/json.ts'
import { quote, Refusal } from '../../../did/refusal.ts'
import { COLLECTION_PATH } from '../../../protocol/discovery.ts'

const MAX_URL_LENGTH = 2000
/** A site's URL is the cursor of their list. */
const MAX_SITE_LENGTH = 300

/** Where the crawl of what the operator typed begins. It has one spelling, since it names the site. */
export function firstPageOf(typed: string): string {
  const text = typed.trim().replace(/^domain:/, '')
  const scheme = /^(localhost|127\.0\.0\.1|\[::1\])([:/]|$)/i.test(text) ? 'http' : 'https'
  const whole = text.includes('://') ? text : `${scheme}://${text}`
  const url = URL.canParse(whole) ? new URL(whole) : undefined
  if (url === undefined || !/^https?:$/.test(url.protocol) || url.hostname.includes('*')) {
    throw new Refusal('invalid_input', `${quote(typed)} is not a domain`, {
      hint: 'Give one such as example.com, with no wildcard, or the URL of an ad.json.',
    })
  }
  if (url.username || url.password)
    throw new Refusal('invalid_input', 'the URL must have no user or password: only public pages are crawled')
  if (url.hostname === '127.0.0.1' || url.hostname === '[::1]') url.hostname = 'localhost'
  const path = url.pathname.replace(/\/+$/, '')
  const isDocument = path.endsWith(COLLECTION_PATH) || path.endsWith('.json')
  const first = url.origin + (isDocument ? path + url.search : path + COLLECTION_PATH)
  if (first.length <= MAX_SITE_LENGTH) return first
  throw new Refusal('invalid_input', `${quote(first)} is longer than ${MAX_SITE_LENGTH} characters`)
}

/** The URL that a link in the document at `base` stands for. A site must not send the crawler anywhere else. */
export function linkWithin(site: string, base: string, link: Json | undefined): string {
  const url = typeof link === 'string' && link !== '' && URL.canParse(link, base) && new URL(link, base)
  if (!url || url.href.length > MAX_URL_LENGTH || url.username || url.password)
    throw new Refusal('invalid_input', `${base} has a link that is not a plain URL`)
  const { origin, host } = new URL(site)
  const isBelow = url.protocol === 'https:' && url.host.endsWith(`.${host}`)
  if (!isBelow && !url.href.startsWith(`${origin}/`)) {
    throw new Refusal('forbidden', `${quote(url.href)} is not on ${origin} or a subdomain of it`, {
      hint: 'To take its agents, crawl that host too.',
    })
  }
  return url.origin + url.pathname + url.search
}
