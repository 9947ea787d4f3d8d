import { isObject, type Json, type JsonObject, many } from '../json.ts'
import { malformed, shown } from './fields.ts'

/** Where a credential's status is kept. */
export interface StatusEntry {
  kind: 'BitstringStatusListEntry' | 'StatusList2021Entry'
  purpose: 'revocation' | 'suspension'
  url: string
  index: number
  /** Bits per status. */
  size: number
}

// Each entry may cost its verifier a download.
const MAX_ENTRIES = 8
const MAX_URL_LENGTH = 2048
const MAX_SIZE = 32

/** The entries that can invalidate a credential. One that is not understood might, so it is refused. */
export function readStatusEntries(status: Json | undefined): StatusEntry[] {
  const entries = many(status).flatMap((entry) => readEntry(entry) ?? [])
  if (entries.length > MAX_ENTRIES) {
    throw malformed(`it has ${entries.length} status entries, and at most ${MAX_ENTRIES} are checked`)
  }
  return entries
}

function readEntry(entry: Json): StatusEntry | undefined {
  if (!isObject(entry)) throw malformed('its credentialStatus is not an object')
  const { type: kind, statusPurpose: purpose, statusListCredential: url, statusSize: size = 1 } = entry
  if (kind !== 'BitstringStatusListEntry' && kind !== 'StatusList2021Entry') {
    throw malformed(
      `its status type ${shown(kind)} is neither BitstringStatusListEntry nor StatusList2021Entry`,
    )
  }
  if (purpose === 'refresh' || purpose === 'message') return undefined
  if (purpose !== 'revocation' && purpose !== 'suspension') {
    throw malformed(
      `its statusPurpose ${shown(purpose)} is none of revocation, suspension, refresh and message`,
    )
  }
  if (
    typeof url !== 'string' ||
    url.length > MAX_URL_LENGTH ||
    !/^https?:\/\/[!-~]+$/.test(url) ||
    !URL.canParse(url)
  ) {
    throw malformed(`its statusListCredential ${shown(url)} is not an HTTP URL`)
  }
  if (typeof size !== 'number' || !Number.isInteger(size) || size < 1 || size > MAX_SIZE) {
    throw malformed(`its statusSize ${shown(size)} is not a whole number from 1 to ${MAX_SIZE}`)
  }
  return { kind, purpose, url, index: readIndex(entry.statusListIndex), size }
}

/** The standards ask for a string, but a number can mean nothing else. */
function readIndex(index: Json | undefined): number {
  if ((typeof index !== 'string' && typeof index !== 'number') || !/^\d{1,15}$/.test(String(index))) {
    throw malformed(`its statusListIndex ${shown(index)} is not a whole number in decimal`)
  }
  return Number(index)
}

export function writeStatusEntry({
  purpose,
  url,
  index,
}: Pick<StatusEntry, 'purpose' | 'url' | 'index'>): JsonObject {
  return {
    id: `${url}#${index}`,
    type: 'BitstringStatusListEntry',
    statusPurpose: purpose,
    statusListIndex: String(index),
    statusListCredential: url,
  }
}
