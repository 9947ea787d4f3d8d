import { printable, toJsonText } from './print.ts'

// Where the list separator is a semicolon, a spreadsheet starts a cell there too, even within quotes.
const BEFORE_FORMULA = /(^|;)(?=[\s\p{Cf}"]*[=+\-@＝＋－＠])/gu

function toField(cell: string | number): string {
  if (typeof cell === 'number' || cell === '') return String(cell)
  return `"${printable(cell).replace(BEFORE_FORMULA, "$1'").replaceAll('"', '""')}"`
}

/** One RFC 4180 record, in which others' text is neither a formula nor a command to a terminal. */
export function csvRecord(cells: (string | number)[]): string {
  return `${cells.map(toField).join(',')}\r\n`
}

/** An object as a cell that `csvRecord` need not alter, so that it parses to the same value. */
export function jsonCell(value: object): string {
  return toJsonText(value).replaceAll(';', '\\u003b')
}
