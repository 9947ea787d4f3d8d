let homeFlag = ''

/** Notes the home that this run was given, which the commands that it suggests must name too. */
export function adviseFor(home: string | undefined): void {
  const quoted =
    home === undefined || /^[\w./:@+-]+$/.test(home) ? home : `'${home.replaceAll("'", "'\\''")}'`
  homeFlag = quoted === undefined ? '' : ` --home ${quoted}`
}

/** Adds the home to each quoted command of a hint. `status` is only ever suggested for another node. */
export function advise(hint: string): string {
  return hint.replace(/"anp-node (?!status)([^"]*)"/g, (whole, words: string) =>
    /--(home|help)/.test(words) ? whole : `"anp-node ${words}${homeFlag}"`,
  )
}
