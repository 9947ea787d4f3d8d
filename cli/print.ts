// Control characters can rewrite a screen or a clipboard, and direction marks can reorder what is read.
const UNSAFE = /[\p{Cc}\u2028\u2029\u202a-\u202e\u2066-\u2069]/gu

const escapeChar = (char: string): string => `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`

/** Text that may be a peer's, made safe for one line of a terminal. */
export function printable(text: string): string {
  return text.replace(UNSAFE, (char) => (char === '\n' ? '\\n' : char === '\t' ? ' ' : escapeChar(char)))
}

/** The same for text of many lines. */
export function printableLines(text: string): string {
  return text
    .replace(/\r\n/g, '\n')
    .replace(UNSAFE, (char) => (char === '\n' || char === '\t' ? char : escapeChar(char)))
}

/** An operator approves what they can see, so what a terminal would not show is spelled out. */
export const spelledOut = (text: string): string =>
  printableLines(text).replace(
    /\p{Default_Ignorable_Code_Point}/gu,
    (char) => `\\u{${char.codePointAt(0)?.toString(16)}}`,
  )

/** The escapes are JSON's own, so the value is unchanged. */
export function toJsonText(value: unknown, indent?: number): string {
  return printableLines(JSON.stringify(value, null, indent))
}

export function printJson(value: unknown): void {
  process.stdout.write(`${toJsonText(value, 2)}\n`)
}

/** Progress and advice, which stay out of a pipe. */
export function note(text: string): void {
  process.stderr.write(`${printable(text)}\n`)
}

type Cell = string | number | boolean | null | undefined

/** Columns, each as wide as its widest cell. */
export function columns(rows: Cell[][]): string {
  const cells = rows.map((row) => row.map((cell) => printable(String(cell ?? ''))))
  const widths: number[] = []
  for (const row of cells) row.forEach((cell, at) => (widths[at] = Math.max(widths[at] ?? 0, cell.length)))
  return cells
    .map((row) =>
      row
        .map((cell, at) => cell.padEnd(widths[at] ?? 0))
        .join('  ')
        .trimEnd(),
    )
    .join('\n')
}

/** Names and values, less the values that are missing. A list takes a line for each. */
export function fields(values: Record<string, Cell | string[]>): string {
  return columns(
    Object.entries(values)
      .flatMap(([name, value]) => [value].flat().map((one) => [name, one]))
      .filter(([, value]) => value !== undefined && value !== null && value !== ''),
  )
}

export function table<Item>(
  { items, next }: { items: Item[]; next?: string | undefined },
  empty: string,
  headings: string[],
  toRow: (item: Item) => Cell[],
): string {
  const more = next === undefined ? '' : `\nThere is more: add --cursor ${printable(next)}`
  return (items.length === 0 ? empty : columns([headings, ...items.map(toRow)])) + more
}

/** Text that may be a peer's, made safe for HTML and XML. */
export const escaped = (text: string): string =>
  printable(text)
    .replace(/[\ufffe\uffff]/g, '\ufffd')
    .replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`)

export const counted = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? '' : 's'}`

export const priceText = (price: string): string => (price === '0' ? 'free' : price)
