// Left alone, a small request costs four system calls, and the news that it was read two more. Together they cost
// more than all of HTTP does.
import type { ConnectionEncrypter, MessageStream } from '@libp2p/interface'

const SMALL_BYTES = 64 * 1024
const YAMUX_HEADER_BYTES = 12
/** Version 0, a window update, and no flags. */
const PLAIN_UPDATE = 0x00_01_00_00

/** Has a small Noise message leave in one write, and not part by part. */
export function inOnePiece(encrypter: ConnectionEncrypter): ConnectionEncrypter {
  const join = <Raw extends MessageStream>(raw: Raw): Raw => {
    const send = raw.send.bind(raw)
    raw.send = (data) => send(data.byteLength <= SMALL_BYTES ? data.subarray() : data)
    return raw
  }
  return {
    protocol: encrypter.protocol,
    secureInbound: (raw, options) => encrypter.secureInbound(join(raw), options),
    secureOutbound: (raw, options) => encrypter.secureOutbound(join(raw), options),
  }
}

/**
 * Holds yamux's window updates back until another frame leaves, or they add up to a quarter of the smallest window.
 * So no sender ever waits for one that is held.
 */
export function holdWindowUpdates(connection: MessageStream): void {
  const send = connection.send.bind(connection)
  let held: Uint8Array[] = []
  let heldCredit = 0
  connection.send = (data) => {
    if (data.byteLength === YAMUX_HEADER_BYTES) {
      const frame = Buffer.from(data.subarray())
      const isUpdate = frame.readUInt32BE(0) === PLAIN_UPDATE
      if (isUpdate && held.length < 64 && (heldCredit += frame.readUInt32BE(8)) < SMALL_BYTES) {
        held.push(frame)
        return !connection.writableNeedsDrain
      }
    }
    const before = held
    held = []
    heldCredit = 0
    if (data.byteLength <= SMALL_BYTES)
      return send(Buffer.concat(data instanceof Uint8Array ? [...before, data] : [...before, ...data]))
    if (before.length > 0) send(Buffer.concat(before))
    return send(data)
  }
}
