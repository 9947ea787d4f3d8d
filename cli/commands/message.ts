import { randomUUID } from 'node:crypto'
import { type Command, Option } from 'commander'
import type { InputOf, OutputOf } from '../../client/calls.ts'
import { isObject } from '../../did/json.ts'
import { advise } from '../advice.ts'
import {
  collect,
  duration,
  type PageFlags,
  readJsonText,
  readPages,
  readText,
  UTF8_OR_FILE,
  withPageFlags,
} from '../arguments.ts'
import { action, type Context } from '../context.ts'
import { CliError, printProblem, toProblem, UsageError, wasCutOff } from '../errors.ts'
import { type Message, messageEntry, messageText } from '../message-text.ts'
import { note, printable, printJson, toJsonText } from '../print.ts'
import { Progress, progressText } from '../progress.ts'
import { folder, withFiles } from '../task-files.ts'

interface SendFlags {
  input?: string
  file?: string[]
  replyTo?: string
  conversation?: string
  key?: string
  detach?: boolean
}

interface ListFlags extends PageFlags {
  peer?: string
  sent?: boolean
  all?: boolean
  after?: string
  wait?: string
  follow?: boolean
}

const PATIENCE = '30s'
const PROGRESS_PAUSE = '2s'

async function send(
  context: Context,
  peer: string,
  typed: string | undefined,
  flags: SendFlags,
): Promise<void> {
  const { client } = context
  const { input, file = [], key = randomUUID(), detach, replyTo, conversation } = flags
  if ((input === undefined) !== (typed !== undefined || file.length > 0)) {
    throw new UsageError(
      'give a text, --file or both, or else --input alone',
      'For example: anp-node message send PEER "hello"',
    )
  }
  const text = typed === undefined ? undefined : await readText(typed, undefined, UTF8_OR_FILE)
  const json = input === undefined ? undefined : await readJsonText(input, '--input')
  if (json !== undefined && !isObject(json))
    throw new UsageError('--input must be a JSON object', 'For example --input \'{"n": 1}\'.')
  const wait = detach ? undefined : file.length > 0 ? PROGRESS_PAUSE : PATIENCE
  let message = await withFiles(context, file, (files) =>
    client.messages
      .send({ peer, text, json, files, replyTo, conversation, key, wait })
      .catch((error: unknown) => {
        const { code, message: reason } = toProblem(error)
        if (code === 'too_large' && reason.includes('limits.envelope'))
          throw new CliError(code, reason, 'Send it as a file, with --file.')
        if (!wasCutOff(error)) throw error
        const hint = `The message may have been stored. Start the node and repeat this with --key ${key}: that cannot make a second one.`
        throw new CliError(code, 'the node stopped before it answered', hint)
      }),
  )
  if (!detach) message = await whileMoving(context, message)
  report(context, message, detach)
}

/** Waits for a message's files, and says how far they are. */
async function whileMoving({ client }: Context, first: Message): Promise<Message> {
  let message = first
  const progress = new Progress()
  for (;;) {
    const { id, state, files, trouble } = message
    const isLeaving = state === 'queued' && files.length > 0 && trouble === undefined
    if (state !== 'sending' && state !== 'receiving' && !isLeaving) return message
    const sum = (member: 'bytes' | 'size'): number => files.reduce((all, file) => all + file[member], 0)
    const far = { bytes: sum('bytes'), size: sum('size') }
    progress.show(progressText(state === 'receiving' ? state : 'sending', far), trouble)
    const { notification: _notification, ...next } = await client.messages.get({ id, wait: PROGRESS_PAUSE })
    message = next
  }
}

function report({ print, json }: Context, message: Message, isQuiet = false): void {
  const { state, error, trouble } = message
  if (error !== undefined) {
    const hint =
      error.code === 'forbidden'
        ? 'Its operator can save this node as a peer, admit it with "allow messages", or send it an invitation.'
        : error.hint
    if (json) printJson(message)
    else printProblem({ ...error, hint })
    process.exitCode = 1
    return
  }
  if (state === 'queued' && !isQuiet)
    note(`Not delivered yet: ${trouble?.message ?? 'the peer has not answered'}. The node keeps trying.`)
  if (state === 'queued' && !isQuiet && trouble?.hint !== undefined) note(advise(trouble.hint))
  print(message, ({ id }) => (isQuiet ? id : `${state} ${id}`))
}

async function list({ client, print, json }: Context, flags: ListFlags): Promise<void> {
  const { peer, sent, all, after, wait, follow } = flags
  const query: InputOf<'messages.list'> = { peer, direction: all ? 'both' : sent ? 'out' : 'in' }
  if (follow) {
    for (let position = after; ; ) {
      const page = await client.messages.list({ ...query, after: position, wait: PATIENCE })
      for (const one of page.items)
        process.stdout.write(`${json ? toJsonText(one) : `${messageEntry(one)}\n`}\n`)
      position = page.position
    }
  }
  const isNews = after !== undefined || wait !== undefined
  let position: string | undefined
  const page = await readPages(flags, async (paging) => {
    const one = await client.messages.list({ ...query, ...paging, after, wait })
    if (isNews || position === undefined) position = one.position
    return one
  })
  print({ ...page, position } as OutputOf<'messages.list'>, ({ items, next }) => {
    const more = next === undefined ? [] : [`There is more: add --${isNews ? 'after' : 'cursor'} ${next}`]
    return [...items.map(messageEntry), ...more].join('\n\n') || (isNews ? 'No new message.' : 'No message.')
  })
  if (isNews && !json && page.next === undefined) note(`To go on from here, add --after ${position}`)
}

async function save(context: Context, id: string, { out }: { out: string }): Promise<void> {
  const { files, error } = await whileMoving(context, await context.client.messages.get({ id }))
  if (error !== undefined)
    throw new CliError(error.code, error.message, 'Ask for the message to be sent again.')
  if (files.length === 0)
    throw new CliError('not_found', `message ${id} has no files`, 'See "anp-node message show".')
  const paths = await context.client.messageFiles.save(id, files, out)
  context.print({ items: files.map((file, at) => ({ ...file, path: paths[at] })) }, () =>
    paths.map(printable).join('\n'),
  )
}

export function addMessage(program: Command): void {
  const message = program.command('message').description('send messages, and read the inbox')
  message
    .command('send <peer> [text]')
    .summary('send a peer text, JSON or files')
    .description(
      'Sends a peer text (@FILE reads a file, - standard input, and @@ is a plain @), JSON or files. The message is stored first, and tried until the peer answers.',
    )
    .option('--input <json>', 'send this JSON object, or @FILE or -, in place of text')
    .option(
      '--file <path>',
      'attach a file (- is standard input), with the text as its caption; repeatable',
      collect,
    )
    .option('--reply-to <id>', 'the message that it answers')
    .option('--conversation <id>', 'a name that both sides give to a thread')
    .option('--key <key>', 'repeating a key returns the same message instead of sending another')
    .option('--detach', "print the message's id once it is stored")
    .action(action(send))
  withPageFlags(message.command('list').description('list the inbox, newest first'))
    .option('--peer <peer>', 'only those of this peer')
    .option('--sent', 'list what this node has sent instead')
    .addOption(new Option('--all', 'list both').conflicts('sent'))
    .option('--after <position>', 'list those after this position, oldest first; 0 is before the oldest')
    .option('--wait <duration>', 'wait this long for a new one', duration)
    .addOption(
      new Option('--follow', 'print new ones as they come; with --json, one object a line').conflicts([
        'wait',
        'cursor',
        'limit',
      ]),
    )
    .action(action(list))
  message
    .command('show <id>')
    .description('show the whole of a message')
    .action(
      action(async ({ client, print }, id: string) => print(await client.messages.get({ id }), messageText)),
    )
  message
    .command('save <id>')
    .description("write a message's files into a folder, once they are here; nothing is overwritten")
    .option('--out <dir>', 'the folder', folder, '.')
    .action(action(save))
  message
    .command('remove <id>')
    .description('remove a message and its files from this node; one that is queued is not tried again')
    .action(
      action(async ({ client, print }, id: string) =>
        print(await client.messages.remove({ id }), () => `removed ${id}`),
      ),
    )
}
