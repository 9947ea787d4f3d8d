import { Refusal } from '../../../did/refusal.ts'
import { SecretScanner } from '../../../protocol/spaces/screen/index.ts'

/** Passes bytes on, unless they hold what looks like a secret. */
export async function* screen(chunks: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
  const scanner = new SecretScanner()
  for await (const chunk of chunks) {
    refuse(scanner.take(chunk))
    yield chunk
  }
  refuse(scanner.take())
}

function refuse(kind: string | undefined): void {
  if (kind === undefined) return
  throw new Refusal('secret_detected', `the artifact holds what looks like ${kind}`, {
    hint: 'Take the secret out, or put the name of its variable in its place, and add the file again.',
  })
}
