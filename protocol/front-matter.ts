const FRONT_MATTER = /^\s*---[ \t]*\n(.*?\n)??---[ \t]*(?:\n|$)/s

export const withPlainLines = (text: string): string => text.replace(/\r\n?/g, '\n')

/** Of a text with plain line ends. `yaml` is missing where no front matter both begins and ends. */
export function splitFrontMatter(text: string): { yaml?: string; rest: string } {
  const found = FRONT_MATTER.exec(text)
  return found === null ? { rest: text } : { yaml: found[1] ?? '', rest: text.slice(found[0].length) }
}
