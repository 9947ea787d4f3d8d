import { crc32, deflateRawSync } from 'node:zlib'

export const GIB = 2 ** 30

/** So many bytes, which are never all in memory: the head, and then zeros. */
export function* bytesOf(size: number, head: Buffer) {
  const zeros = Buffer.alloc(2 ** 20)
  yield head
  for (let left = size - head.length; left > 0; left -= zeros.length) yield zeros.subarray(0, left)
}

/** Little-endian numbers, each after its width in bytes. */
function fields(...pairs: [width: number, value: number][]) {
  const bytes = Buffer.alloc(pairs.reduce((sum, [width]) => sum + width, 0))
  let at = 0
  for (const [width, value] of pairs) {
    bytes.writeUIntLE(value, at, Math.min(width, 6))
    at += width
  }
  return bytes
}

function packed(data: Buffer) {
  const body = data.length === 0 ? data : deflateRawSync(data, { level: 1 })
  const facts = fields(
    [4, 45],
    [2, body === data ? 0 : 8],
    [4, 0x210000],
    [4, crc32(data)],
    [4, body.length],
    [4, data.length],
  )
  return { body, facts }
}

/**
 * A ZIP64 of a MEMORY.md, and for each size a file of zeros, or for 0 a folder. A library would take many
 * seconds over it, since it compresses each file anew.
 */
export function zipOfZeros(memory: string, sizes: number[]) {
  const zeros = new Map([...new Set(sizes)].map((size) => [size, packed(Buffer.alloc(size))]))
  const files = [packed(Buffer.from(memory)), ...sizes.map((size) => zeros.get(size)!)]
  const [local, central] = [[] as Buffer[], [] as Buffer[]]
  let offset = 0
  for (const [at, { body, facts }] of files.entries()) {
    const name = Buffer.from(at === 0 ? 'MEMORY.md' : body.length === 0 ? `${at}/` : `${at}`)
    local.push(Buffer.concat([fields([4, 0x04034b50]), facts, fields([4, name.length]), name, body]))
    central.push(
      Buffer.concat([fields([4, 0x02014b50], [2, 45]), facts, fields([14, name.length], [4, offset]), name]),
    )
    offset += (local.at(-1) as Buffer).length
  }
  const [list, count] = [Buffer.concat(central), files.length]
  return Buffer.concat([
    Buffer.concat(local),
    list,
    fields(
      [4, 0x06064b50],
      [8, 44],
      [2, 45],
      [10, 45],
      [8, count],
      [8, count],
      [8, list.length],
      [8, offset],
    ),
    fields([8, 0x07064b50], [8, offset + list.length], [4, 1]),
    fields([8, 0x06054b50], [4, 0xffffffff], [4, 0xffffffff], [6, 0xffffffff]),
  ])
}
