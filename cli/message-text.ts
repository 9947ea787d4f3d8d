import type { OutputOf } from '../client/calls.ts'
import { fields, printable, printableLines, toJsonText } from './print.ts'

export type Message = OutputOf<'messages.send'>

const PREVIEW_CHARACTERS = 2000

function fileLine({ state }: Message, { name, size, bytes }: Message['files'][number]): string {
  const isMoving = state === 'sending' || state === 'receiving'
  return printable(`file: ${name}, ${isMoving ? `${bytes} of ` : ''}${size} bytes`)
}

/** Every line of it is marked, so that a sender cannot write what looks like the heading of another message. */
function quoted({ text, json }: Message, maxLength = Number.POSITIVE_INFINITY): string[] {
  const whole = json === undefined ? (text ?? '') : toJsonText(json)
  const lines = whole === '' ? [] : printableLines(whole.slice(0, maxLength)).replace(/\n$/, '').split('\n')
  const more = whole.length > maxLength ? ['There is more: see "anp-node message show".'] : []
  return [...lines.map((line) => `> ${line}`), ...more]
}

export function messageEntry(message: Message): string {
  const { id, direction, peer, peerName = peer, createdAt, state, error, trouble, files } = message
  const problem = error ?? trouble
  return [
    printable(
      `${id}  ${createdAt}  ${direction === 'in' ? 'from' : 'to'} ${peerName}${state === 'received' ? '' : `  ${state}`}`,
    ),
    ...quoted(message, PREVIEW_CHARACTERS),
    ...files.map((file) => fileLine(message, file)),
    ...(problem === undefined ? [] : [printable(`${problem.code}: ${problem.message}`)]),
  ].join('\n')
}

export function messageText(message: Message): string {
  const { id, direction, peer, peerName, createdAt, state, conversation, replyTo, error, trouble } = message
  const heading = fields({
    id,
    [direction === 'in' ? 'from' : 'to']: peerName === undefined ? peer : `${peerName} (${peer})`,
    at: createdAt,
    state,
    conversation,
    'reply to': replyTo,
    error: error && `${error.message} (${error.code})`,
    trouble: trouble?.message,
  })
  return [heading, '', ...quoted(message), ...message.files.map((file) => fileLine(message, file))].join('\n')
}
