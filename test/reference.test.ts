// These pages are made from the definitions. "npx vitest run test/reference.test.ts --update" writes them anew.
import { Command } from 'commander'
import { expect, test } from 'vitest'
import { addCommands } from '../cli/commands/index.ts'
import { createSandbox } from './support/processes.ts'

const cell = (text: string) => text.replaceAll('|', '\\|').replace(/\s+/g, ' ').replaceAll('<', '&lt;')
const code = (text: string) => `\`${text.replaceAll('|', '\\|')}\``

function rowsOf(command: Command, before = ''): string[] {
  const name = `${before}${command.name()}`
  const help = command.createHelp()
  const words = command.registeredArguments.map(
    (one) =>
      `${one.required ? '<' : '['}${one.name()}${one.variadic ? '...' : ''}${one.required ? '>' : ']'}`,
  )
  const flags = help
    .visibleOptions(command)
    .flatMap(({ flags }) => (/--(home|json|help)\b/.test(flags) ? [] : code(flags)))
  const isGroup = command.commands.length > 0 && words.length + flags.length === 0
  const own = `| ${code([name, ...words].join(' '))} | ${cell(help.subcommandDescription(command))} | ${flags.join(' ')} |`
  return [...(isGroup ? [] : [own]), ...command.commands.flatMap((child) => rowsOf(child, `${name} `))]
}

test('the reference has every command', async () => {
  const program = new Command('anp-node')
  await addCommands(program)
  const page = `# Commands

Every command also takes \`--home\` and \`--json\`, and its \`--help\` explains each flag. The exit status is 0 if it was done, 1 if it was refused or failed, and 2 for wrong usage.
This page is made from the definitions by \`test/reference.test.ts\`.

| \`anp-node …\` | Does | Flags |
|---|---|---|
${program.commands.flatMap((command) => rowsOf(command)).join('\n')}
`
  await expect(page).toMatchFileSnapshot('../docs/reference/commands.md')
})

test('each command is found by its name alone', async () => {
  const all = new Command()
  await addCommands(all)
  for (const name of all.commands.map((command) => command.name())) {
    const one = new Command()
    await addCommands(one, name)
    expect(one.commands.map((command) => command.name())).toContain(name)
    expect(one.commands.length, name).toBeLessThan(4)
  }
})

test('the reference has every route', async () => {
  const { apiUrl } = await createSandbox().start('node')
  const { paths } = (await (await fetch(`${apiUrl}/v1/openapi.json`)).json()) as {
    paths: Record<string, object>
  }
  const rows = Object.entries(paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, { operationId, summary }]) => {
      const [, does = summary, scope = 'none'] = /^(.*) \((\w+) token\)$/s.exec(summary) ?? []
      return `| \`${method.toUpperCase()} ${path}\` | \`${operationId}\` | ${scope} | ${cell(does)} |`
    }),
  )
  const page = `# Routes

These are the routes of the [local API](api.md), each with its name in the clients and the least token that may use it, of which \`attempt\` is a handler's. A node serves their inputs and outputs at \`/v1/openapi.json\`.
This page is made from the definitions by \`test/reference.test.ts\`.

| Route | Name | Token | Does |
|---|---|---|---|
${rows.join('\n')}
`
  await expect(page).toMatchFileSnapshot('../docs/reference/routes.md')
})
