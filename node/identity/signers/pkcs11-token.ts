import { endianness } from 'node:os'
import { messageOf, quote, Refusal } from '../../../did/refusal.ts'
import type { Attribute, Cryptoki, Handle, TokenInfo } from './pkcs11-binding.ts'
import { PIN_VARIABLE } from './secret.ts'
import type { KeySelector, TokenSelector } from './uri.ts'

const CKA = { CLASS: 0x0, LABEL: 0x3, KEY_TYPE: 0x100, ID: 0x102, EC_POINT: 0x181 }
const CKO = { public: 2, private: 3 }
const CKF = {
  LOGIN_REQUIRED: 0x4,
  TOKEN_INITIALIZED: 0x400,
  USER_PIN_FINAL_TRY: 0x20000,
  USER_PIN_LOCKED: 0x40000,
}
const CKF_SERIAL_SESSION = 0x4
const CKU_USER = 1
const CKK_EC_EDWARDS = 0x40n
const CKM_EDDSA = 0x1057

/** A CK_ULONG, whose width and byte order are the platform's. */
const numberOf = (bytes: Buffer): bigint =>
  BigInt(`0x${(endianness() === 'LE' ? Buffer.from(bytes).reverse() : bytes).toString('hex')}`)

const unpadded = (field: string): string => field.replace(/[ \0]+$/, '')

function findSlot(cryptoki: Cryptoki, wanted: TokenSelector): { slot: Handle; info: TokenInfo } {
  const present = cryptoki.C_GetSlotList(true).flatMap((slot) => {
    try {
      const info = cryptoki.C_GetTokenInfo(slot)
      return info.flags & CKF.TOKEN_INITIALIZED ? [{ slot, info }] : []
    } catch {
      // Another reader's unreadable card is no reason to fail.
      return []
    }
  })
  const [found, other] = present.filter(({ slot, info }) =>
    [
      [wanted.label, info.label],
      [wanted.serial, info.serialNumber],
      [wanted.manufacturer, info.manufacturerID],
      [wanted.model, info.model],
      [wanted.slotId, String(numberOf(slot))],
    ].every(([value, field = '']) => value === undefined || value === unpadded(field)),
  )
  if (found !== undefined && other === undefined) return found
  const names = present.map(
    ({ info }) => `${quote(unpadded(info.label))} (serial ${unpadded(info.serialNumber)})`,
  )
  const seen = `The module sees ${names.join(', ') || 'no token'}.`
  throw found === undefined
    ? new Refusal('not_found', 'no PKCS#11 token matches the URI', {
        hint: `${seen} Attach the token, or correct the URI.`,
      })
    : new Refusal('invalid_input', 'several PKCS#11 tokens match the URI', {
        hint: `${seen} Choose one by token or serial.`,
      })
}

/** A session with one token. Every call blocks, so it is used only in a process of its own. */
export class Token {
  /** The same for every URI that names this token. */
  readonly identity: string
  readonly #cryptoki: Cryptoki
  readonly #session: Handle
  readonly #flags: number
  readonly #name: string
  #key: Handle | undefined

  constructor(cryptoki: Cryptoki, selector: TokenSelector) {
    const { slot, info } = findSlot(cryptoki, selector)
    this.identity = JSON.stringify([info.manufacturerID, info.model, info.serialNumber, info.label])
    this.#cryptoki = cryptoki
    this.#session = cryptoki.C_OpenSession(slot, CKF_SERIAL_SESSION)
    this.#flags = info.flags
    this.#name = `the token ${quote(unpadded(info.label))}`
  }

  /** Gives false if the token says that the PIN is wrong. */
  logIn(pin: string | undefined): boolean {
    if (pin === undefined) {
      if (!(this.#flags & CKF.LOGIN_REQUIRED)) return true
      throw new Refusal('unauthorized', `${this.#name} needs a PIN`, {
        hint: `Start the node with ${PIN_VARIABLE} set, or put it in a file and add pin-source=file:/path to the URI.`,
      })
    }
    // A node that is restarted in a loop forgets which PIN was wrong, and must still not lock the token.
    if (this.#flags & (CKF.USER_PIN_LOCKED | CKF.USER_PIN_FINAL_TRY)) {
      throw new Refusal('unauthorized', `${this.#name} is locked, or one wrong PIN away from it`, {
        hint: "Log in once, or reset the PIN, with the device's own program.",
      })
    }
    try {
      this.#cryptoki.C_Login(this.#session, CKU_USER, pin)
      return true
    } catch (error) {
      if (messageOf(error).includes('CKR_USER_ALREADY_LOGGED_IN')) return true
      if (/CKR_PIN_(INCORRECT|INVALID|LEN_RANGE|EXPIRED)/.test(messageOf(error))) return false
      throw error
    }
  }

  /** Chooses the key that `sign` uses, and gives its public half. */
  selectKey({ label, id }: KeySelector): Uint8Array {
    const named: Attribute[] = [
      ...(label === undefined ? [] : [{ type: CKA.LABEL, value: Buffer.from(label) }]),
      ...(id === undefined ? [] : [{ type: CKA.ID, value: Buffer.from(id) }]),
    ]
    const key = this.#findOne('private', named)
    if (numberOf(this.#read(key, CKA.KEY_TYPE)) !== CKK_EC_EDWARDS) throw this.#notEd25519()
    // The halves of a pair share an id, and on some tokens nothing else.
    const pairId = this.#read(key, CKA.ID)
    const byId = pairId.length === 0 ? [] : this.#find('public', [{ type: CKA.ID, value: pairId }])
    const half = byId.length === 1 ? (byId[0] as Handle) : this.#findOne('public', named)
    const point = this.#read(half, CKA.EC_POINT)
    // Tokens differ on whether the point is wrapped in a DER octet string.
    const wrapped = point.length === 34 && point[0] === 0x04 && point[1] === 32
    if (!wrapped && point.length !== 32) throw this.#notEd25519()
    this.#key = key
    return point.subarray(-32)
  }

  sign(message: Uint8Array): Uint8Array {
    this.#cryptoki.C_SignInit(this.#session, { mechanism: CKM_EDDSA }, this.#key as Handle)
    return this.#cryptoki.C_Sign(this.#session, Buffer.from(message), Buffer.alloc(64))
  }

  #find(half: keyof typeof CKO, template: Attribute[]): Handle[] {
    this.#cryptoki.C_FindObjectsInit(this.#session, [{ type: CKA.CLASS, value: CKO[half] }, ...template])
    const found = this.#cryptoki.C_FindObjects(this.#session, 2)
    this.#cryptoki.C_FindObjectsFinal(this.#session)
    return found
  }

  #findOne(half: keyof typeof CKO, template: Attribute[]): Handle {
    const [found, other] = this.#find(half, template)
    if (found !== undefined && other === undefined) return found
    throw found === undefined
      ? new Refusal('not_found', `${this.#name} has no ${half} key that matches the URI`, {
          hint: 'Correct its object or id, or generate an Ed25519 key pair in the token.',
        })
      : new Refusal('invalid_input', `${this.#name} has several ${half} keys that match the URI`, {
          hint: 'Choose one by both object and id.',
        })
  }

  #read(object: Handle, type: number): Buffer {
    return this.#cryptoki.C_GetAttributeValue(this.#session, object, [{ type }])[0]?.value ?? Buffer.alloc(0)
  }

  #notEd25519(): Refusal {
    return new Refusal('unsupported', `the key in ${this.#name} is not Ed25519`, {
      hint: 'Generate a key pair of the type EC:edwards25519, and name that one.',
    })
  }
}
