import { hash } from 'node:crypto'
import { Point } from '@noble/ed25519'
import { expect, test } from 'vitest'
import { isStrongPoint, loadNoble } from '../../did/ed25519.ts'
import { IDENTITY_POINT, onEachBackend, sha256 } from './fixtures.ts'

const L = 2n ** 252n + 27742317777372353535851937790883648493n
const P = 2n ** 255n - 19n

const toNumber = (bytes: Uint8Array) => BigInt(`0x${Buffer.from(bytes).reverse().toString('hex')}`)
const toBytes = (value: bigint) => Buffer.from(value.toString(16).padStart(64, '0'), 'hex').reverse()

const ORDER_8 = Point.fromHex('c7176a703d4dd84fba3c0b760d10670f2a2053fa2c39ccc64ec7fd7792ac037a')
const TORSION = [Point.ZERO]
while (TORSION.length < 8) TORSION.push((TORSION.at(-1) as Point).add(ORDER_8))

// Second spellings of small-order points: y past the prime, or a sign on x = 0.
const NON_CANONICAL = [
  P + 1n,
  P + 1n + 2n ** 255n,
  P,
  P + 2n ** 255n,
  1n + 2n ** 255n,
  P - 1n + 2n ** 255n,
].map(toBytes)

const secret = toNumber(sha256('secret')) % L
const nonce = toNumber(sha256('nonce')) % L
const A = Point.BASE.multiply(secret)
const R = Point.BASE.multiply(nonce)

/** A signature from chosen parts, over the first message whose challenge suits. */
function craft(
  key: Uint8Array,
  a: bigint,
  commitment: Uint8Array,
  r: bigint,
  suits?: (challenge: bigint) => boolean,
) {
  for (let count = 0; ; count++) {
    const message = Buffer.from(`message ${count}`)
    const challenge = toNumber(hash('sha512', Buffer.concat([commitment, key, message]), 'buffer')) % L
    const signature = Buffer.concat([commitment, toBytes((r + challenge * a) % L)])
    if (suits?.(challenge) ?? true) return [signature, message, key] as const
  }
}

const honest = craft(A.toBytes(), secret, R.toBytes(), nonce)
const vanishes = (challenge: bigint) => challenge % 8n === 0n

test('small-order points and second spellings are weak; honest and mixed-order points are not', () => {
  expect(new Set(TORSION.map((point) => point.toHex())).size).toBe(8)
  for (const point of TORSION) expect(isStrongPoint(point.toBytes())).toBe(false)
  for (let y = P; y < 2n ** 255n; y++) expect(isStrongPoint(toBytes(y))).toBe(false)
  for (const bytes of NON_CANONICAL) expect(isStrongPoint(bytes)).toBe(false)
  expect(isStrongPoint(A.toBytes())).toBe(true)
  expect(isStrongPoint(A.add(ORDER_8).toBytes())).toBe(true)
})

// Both backends are held to one list of verdicts, so that two nodes cannot disagree about a receipt.
onEachBackend((backend) => {
  test('keys and signatures are the same bytes', () => {
    for (const length of [0, 1, 64, 1000]) {
      const seed = sha256(`seed ${length}`)
      const message = Buffer.alloc(length, length)
      const [own, other] = [backend().keyPair(seed), loadNoble().keyPair(seed)]

      expect([...own.publicKey, ...own.sign(message)]).toEqual([...other.publicKey, ...other.sign(message)])
      expect(backend().verify(other.sign(message), message, own.publicKey)).toBe(true)
    }
  })

  test('an honest signature holds, and fails with any byte of it, its message or its key altered', () => {
    expect(backend().verify(...honest)).toBe(true)
    for (const [part, bytes] of honest.entries()) {
      for (let at = 0; at < bytes.length; at++) {
        const altered: [Uint8Array, Uint8Array, Uint8Array] = [...honest]
        altered[part] = Uint8Array.from(bytes, (byte, index) =>
          index === at ? byte ^ (1 << (at % 8)) : byte,
        )
        expect(backend().verify(...altered), `part ${part}, byte ${at}`).toBe(false)
      }
    }
  })

  test('a signature or key of the wrong length is refused without an exception', () => {
    const [signature, message, key] = honest
    const resized = (bytes: Uint8Array) => [Buffer.alloc(0), bytes.subarray(1), Buffer.from([...bytes, 0])]

    for (const wrong of resized(signature)) expect(backend().verify(wrong, message, key)).toBe(false)
    for (const wrong of resized(key)) expect(backend().verify(signature, message, wrong)).toBe(false)
  })

  test('S + L is refused', () => {
    const [signature, message, key] = honest
    const shifted = Buffer.concat([R.toBytes(), toBytes(toNumber(signature.subarray(32)) + L)])

    expect(backend().verify(shifted, message, key)).toBe(false)
  })

  test('the identity and every other small-order key are refused, though the equation holds', () => {
    for (const point of TORSION) {
      expect(backend().verify(...craft(point.toBytes(), 0n, R.toBytes(), nonce, vanishes))).toBe(false)
    }
  })

  test('non-canonical encodings are refused, as the key and as R', () => {
    for (const bytes of NON_CANONICAL) {
      expect(backend().verify(...craft(bytes, 0n, R.toBytes(), nonce, vanishes))).toBe(false)
      expect(backend().verify(...craft(A.toBytes(), secret, bytes, 0n))).toBe(false)
    }
  })

  test('R = identity is refused under an honest key', () => {
    expect(backend().verify(...craft(A.toBytes(), secret, IDENTITY_POINT, 0n))).toBe(false)
  })

  test('a mixed-order R is refused under an honest key', () => {
    for (const point of TORSION.slice(1)) {
      expect(backend().verify(...craft(A.toBytes(), secret, R.add(point).toBytes(), nonce))).toBe(false)
    }
  })

  test('a mixed-order key is accepted exactly where the equation holds without the cofactor', () => {
    const key = A.add(ORDER_8).toBytes()
    for (const [multiple, point] of TORSION.entries()) {
      const cancels = (challenge: bigint) => (challenge + BigInt(multiple)) % 8n === 0n
      const mixed = R.add(point).toBytes()

      expect(backend().verify(...craft(key, secret, mixed, nonce, cancels))).toBe(true)
      expect(backend().verify(...craft(key, secret, mixed, nonce, (value) => !cancels(value)))).toBe(false)
      expect(backend().verify(...craft(key, secret, point.toBytes(), 0n, cancels))).toBe(false)
    }
  })
})
