// A peer chooses the names of its files. These make each one a plain name in one folder, on any system.

// Below the usual 255, to leave room for a temporary suffix.
const MAX_BYTES = 200
const MAX_EXTENSION = 16
/** Control and invisible characters, which can hide a name's true ending, and those that Windows refuses. */
const UNSAFE = /[\p{Cc}\p{Cf}\p{Zl}\p{Zp}<>:"|?*]/gu
const DEVICE = /^(?:con|prn|aux|nul|conin\$|conout\$|(?:com|lpt)[\d¹²³]) *(?:\.|$)/i

/** No folder, no hidden file, and nothing that a command would take for an option or a home folder. */
export function safeFileName(given: string | undefined): string {
  const last = (given ?? '').toWellFormed().normalize('NFC').split(/[/\\]/).findLast(Boolean) ?? ''
  const [stem, extension] = split(last.replace(UNSAFE, '_').trim())
  const name = (shorten(stem, MAX_BYTES - Buffer.byteLength(extension)) + extension).replace(/[.\s]+$/u, '')
  if (name === '') return 'file'
  return /^[.~-]/.test(name) || DEVICE.test(name) ? safeFileName(`_${name}`) : name
}

/** Safe names that differ from each other, also where upper and lower case are the same. */
export function safeFileNames(given: readonly (string | undefined)[]): string[] {
  const taken = new Set<string>()
  const fold = (name: string): string => name.normalize('NFKD').toLowerCase().toUpperCase()
  return given.map((one) => {
    const first = safeFileName(one)
    const [stem, extension] = split(first)
    let name = first
    for (let count = 2; taken.has(fold(name)); count++) {
      const ending = `-${count}${extension}`
      name = shorten(stem, MAX_BYTES - Buffer.byteLength(ending)) + ending
    }
    taken.add(fold(name))
    return name
  })
}

function split(name: string): [stem: string, extension: string] {
  const dot = name.lastIndexOf('.')
  return dot > 0 && name.length - dot <= MAX_EXTENSION ? [name.slice(0, dot), name.slice(dot)] : [name, '']
}

function shorten(text: string, maxBytes: number): string {
  return text.slice(0, new TextEncoder().encodeInto(text, new Uint8Array(maxBytes)).read)
}
