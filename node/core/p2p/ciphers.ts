import { type ICryptoInterface, pureJsCrypto } from '@chainsafe/libp2p-noise'
import { requireSodium } from '../../../did/sodium.ts'

type Bytes = Uint8Array
type Message = Parameters<ICryptoInterface['hashSHA256']>[0]

interface Sodium {
  crypto_aead_chacha20poly1305_ietf_encrypt(
    out: Bytes,
    plain: Bytes,
    ad: Bytes,
    nsec: null,
    nonce: Bytes,
    key: Bytes,
  ): void
  crypto_aead_chacha20poly1305_ietf_decrypt(
    out: Bytes,
    nsec: null,
    sealed: Bytes,
    ad: Bytes,
    nonce: Bytes,
    key: Bytes,
  ): void
  crypto_scalarmult(out: Bytes, secret: Bytes, point: Bytes): void
  crypto_box_keypair(publicKey: Bytes, secret: Bytes): void
}

const TAG_BYTES = 16
const scratch = Buffer.allocUnsafeSlow(65_535)

/** In one piece, until the next call. A new buffer for each message would be most of a large file's memory. */
function whole(message: Message): Bytes {
  if (message instanceof Uint8Array) return message
  let length = 0
  for (const part of message) {
    scratch.set(part, length)
    length += part.length
  }
  return scratch.subarray(0, length)
}

/** Noise's primitives from libsodium where that loads. The default makes an OpenSSL cipher object for each message. */
export function loadCiphers(): ICryptoInterface | undefined {
  const sodium = requireSodium<Sodium>()
  if (sodium === undefined) return undefined
  return {
    ...pureJsCrypto,
    generateX25519KeyPair() {
      const pair = { publicKey: Buffer.alloc(32), privateKey: Buffer.alloc(32) }
      sodium.crypto_box_keypair(pair.publicKey, pair.privateKey)
      return pair
    },
    generateX25519SharedKey(privateKey, publicKey) {
      const shared = Buffer.alloc(32)
      sodium.crypto_scalarmult(shared, privateKey.subarray(), publicKey.subarray())
      return shared
    },
    chaCha20Poly1305Encrypt(plain, nonce, ad, key) {
      const sealed = Buffer.allocUnsafe(plain.byteLength + TAG_BYTES)
      sodium.crypto_aead_chacha20poly1305_ietf_encrypt(sealed, whole(plain), ad, null, nonce, key)
      return sealed
    },
    chaCha20Poly1305Decrypt(sealed, nonce, ad, key, plain = Buffer.alloc(sealed.byteLength - TAG_BYTES)) {
      sodium.crypto_aead_chacha20poly1305_ietf_decrypt(plain, null, whole(sealed), ad, nonce, key)
      return plain
    },
  }
}
