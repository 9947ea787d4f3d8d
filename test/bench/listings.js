// Made-up agents and the queries for them. Words, capabilities, tags and hosts all follow Zipf's law.
import { hash } from 'node:crypto'
import { signCredential } from '../../dist/did/credential/issue.js'
import { ed25519 } from '../../dist/did/ed25519.js'
import { addProof } from '../../dist/did/proof.js'
import { toMultikey } from '../../dist/did/public-key.js'
import { seedSigner } from '../../dist/did/signer.js'
import { didAt, draftDocument, rootKeyId, signingKeyId } from '../../dist/node/identity/own-document.js'

const DAY_MS = 86_400_000
const VOCABULARY = 500_000
const COMMON = 100
const RARE = 10_000
const TYPES = ['AuditedSupplier', 'Insured', 'Member']

const seedOf = (name) => hash('sha256', name, 'buffer')
const keyOf = (seed) => toMultikey(ed25519.keyPair(seed).publicKey)

/** Numbers from 0 up to 1, the same for the same name. */
function randomOf(name) {
  let state = seedOf(name).readInt32LE() || 1
  return () => {
    state ^= state << 13
    state ^= state >>> 17
    state ^= state << 5
    return (state >>> 0) / 2 ** 32
  }
}

const between = (random, least, most) => least + Math.floor(random() * (most - least + 1))
const several = (random, least, most, make) => Array.from({ length: between(random, least, most) }, make)
/** A rank from 1 below `size`, whose chance is about 1 over itself. */
const zipf = (random, size) => Math.floor(size ** random())

/** Common words are short. No stemmer's rule ends in these vowels, so each word stays its own. */
function wordAt(rank) {
  let word = ''
  for (let left = rank + 45; left > 0; left = Math.floor(left / 45))
    word += 'bdfghjklmnprtvz'[left % 15] + 'aou'[Math.floor(left / 15) % 3]
  return word
}

const ranksOf = (random, least, most) => several(random, least, most, () => zipf(random, VOCABULARY))
const textOf = (ranks) => ranks.map(wordAt).join(' ')
const capabilityOf = (random) => wordAt(zipf(random, 2000) + 50)
const tagOf = (random) => wordAt(zipf(random, 500) + 20)
const priceOf = (random) => `${(zipf(random, 5000) / 1000).toFixed(3)} ${random() < 0.8 ? 'USD' : 'EUR'}`

const issuers = Array.from({ length: 20 }, (_, at) => {
  const seed = seedOf(`issuer ${at}`)
  const did = `did:key:${keyOf(seed)}`
  return { did, signer: seedSigner(seed, signingKeyId(did, keyOf(seed))) }
})
const issuerOf = (random) => issuers[zipf(random, issuers.length + 1) - 1]
const typeOf = (random) => TYPES[zipf(random, TYPES.length + 1) - 1]

const offerRanksOf = (number, at) => ranksOf(randomOf(`offer ${number} ${at}`), 8, 30)

/** A did:wba with keys of its own, its signed document and its signed listing, as a node would make them. */
export async function agentAt(number, nowMs) {
  const random = randomOf(`agent ${number}`)
  const seeds = { root: seedOf(`root ${number}`), signing: seedOf(`signing ${number}`) }
  const keys = { root: keyOf(seeds.root), signing: keyOf(seeds.signing) }
  const url = `https://${wordAt(zipf(random, 50_000))}.invalid/agents/${number}`
  const did = didAt('wba', url, keys.root)
  const root = seedSigner(seeds.root, rootKeyId(did))
  const document = await addProof(draftDocument({ did, url, keys }), root, nowMs, 'base64url')
  const ids = new Set(several(random, 1, 3, () => capabilityOf(random)))
  const listing = {
    type: 'Listing',
    version: '1',
    issuer: did,
    seq: String(nowMs),
    validUntil: new Date(nowMs + DAY_MS).toISOString(),
    name: `${textOf(ranksOf(random, 1, 2))} agent${number}`,
    description: textOf(ranksOf(random, 5, 20)),
    offers: [...ids].map((id, at) => ({
      id,
      description: textOf(offerRanksOf(number, at)),
      tags: several(random, 1, 4, () => tagOf(random)),
      price: random() < 0.1 ? '0' : priceOf(random),
      deadline: 'PT60S',
    })),
  }
  if (random() < 0.2) {
    const { did: issuer, signer } = issuerOf(random)
    const times = { validFromMs: nowMs, validUntilMs: nowMs + DAY_MS }
    const claims = { level: between(random, 1, 5) }
    const draft = { id: `urn:bench:${number}`, type: typeOf(random), issuer, subject: did, claims, ...times }
    listing.credentials = [await signCredential({ ...draft, status: [] }, 'eddsa-jcs-2022', signer, nowMs)]
  }
  const signer = seedSigner(seeds.signing, signingKeyId(did, keys.signing))
  return { document, statement: await addProof(listing, signer, nowMs) }
}

function rareWord(random, agents) {
  for (;;) {
    const rank = offerRanksOf(between(random, 0, agents - 1), 0).find((one) => one > RARE)
    if (rank !== undefined) return wordAt(rank)
  }
}

function askOf(random) {
  const conditions =
    random() < 0.5 ? [] : [{ claim: 'level', is: '>=', value: String(between(random, 2, 5)) }]
  return { type: typeOf(random), issuers: [issuerOf(random).did], conditions }
}

const FILTERS = [
  (random) => ({ capability: capabilityOf(random) }),
  (random) => ({ tags: [tagOf(random), tagOf(random)] }),
  (random) => ({ tags: [tagOf(random)], max_price: priceOf(random) }),
  (random) => ({ required: [askOf(random)], max_price: priceOf(random) }),
  (random) => ({ text: capabilityOf(random), max_price: priceOf(random), required: [askOf(random)] }),
]

/** As many of each kind. Every rare word is in one of the first `agents` listings. */
export function queriesOf(round, count, agents) {
  const random = randomOf(`queries ${round}`)
  const make = (one) => Array.from({ length: count }, (_, at) => one(at))
  return {
    rare: make(() => ({ text: several(random, 1, 2, () => rareWord(random, agents)).join(' ') })),
    common: make(() => ({ text: textOf(several(random, 1, 4, () => between(random, 1, COMMON))) })),
    filters: make((at) => FILTERS[at % FILTERS.length](random)),
  }
}
