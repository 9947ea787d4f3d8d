import { type Settings } from '../../../config/settings.ts'
import { type Json, parseJson } from '../../../did/json.ts'
import { codeOf, messageOf, Refusal } from '../../../did/refusal.ts'
import { type Egress, type EgressRequest, type EgressResponse, NOT_TLS } from './egress.ts'

/** Fetches a public document. Anything but a 200 of strict JSON is refused. */
export async function fetchJson(
  egress: Pick<Egress, 'request'>,
  request: EgressRequest,
  maxDepth: number,
): Promise<Json> {
  const { status, body } = await egress.request(request)
  if (status !== 200) {
    const redirect = status >= 300 && status < 400 ? ', a redirect, which is never followed' : ''
    const passing = status >= 500 || status === 429 || status === 408
    const code = passing ? 'unreachable' : status === 410 ? 'gone' : 'not_found'
    throw new Refusal(code, `${request.url} answered HTTP ${status}${redirect}`)
  }
  try {
    return parseJson(body, maxDepth)
  } catch (error) {
    // The parser's own message may quote the body, which whoever named the URL must not get to read.
    const reason = codeOf(error) === 'invalid_json' ? 'it is not JSON' : messageOf(error)
    throw new Refusal('invalid_json', `what ${request.url} serves cannot be read: ${reason}`)
  }
}

/** For a DID document, and whatever else may be as large as one. */
export function fetchSmallJson(
  egress: Egress,
  where: Pick<EgressRequest, 'url' | 'source'>,
  { limits, network }: Settings,
): Promise<Json> {
  const bounds = { maxBytes: limits.document, limit: 'limits.document', timeoutMs: network.timeout }
  return fetchJson(egress, { ...where, ...bounds }, limits.depth)
}

/**
 * A DID names no scheme, and a node on localhost may have no certificate. So there, and only there, a
 * server that turns out not to speak TLS is asked over http. A bad certificate is never passed over.
 */
export function withLocalHttp(egress: Egress): Egress {
  return {
    close: () => egress.close(),
    async request(request): Promise<EgressResponse> {
      try {
        return await egress.request(request)
      } catch (error) {
        const plain = NOT_TLS.test(codeOf((error as Error).cause) ?? '')
        if (!plain || !/^https:\/\/localhost:\d+\//.test(request.url)) throw error
        return egress.request({ ...request, url: request.url.replace('https', 'http') })
      }
    },
  }
}
