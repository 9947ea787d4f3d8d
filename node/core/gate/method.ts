import type { z } from 'zod'
import type { DidDocument } from '../../../did/document.ts'
import type { Json } from '../../../did/json.ts'
import type { Envelope } from '../../../protocol/envelope.ts'
import type { Work } from '../work.ts'

/** A request that has passed the gate. */
export interface Call<Input> {
  /** The proven sender. */
  caller: DidDocument
  /** Whether the operator named the caller in some way. All others share one small budget. */
  known: boolean
  input: Input
  envelope: Envelope
  /** The whole request, as it came and as it was parsed. */
  received: { text: string; json: Json }
  /** The digest of what the request means. It is empty for a read. */
  meaning: string
  /** A method sets this where the result need not outlast the copies of this request that are in flight. */
  brief?: boolean
}

export interface Method<Input = never, Service = never, Stored extends Json = Json> {
  name: string
  profile: string
  input: z.ZodType<Input>
  /** What changes state needs an `operation_id`, and its result is stored for retries. */
  changesState: boolean
  /** Whether it addresses the node's service, and not its agent. */
  isForService?: boolean
  /** Discovery only: the answer to a request that has no origin proof. */
  anonymous?(service: Service): Promise<Json> | Json
  /** Permission, then effect. The gate commits `work`, or drops it if this throws. */
  handle(call: Call<Input>, work: Work, service: Service): Promise<Stored> | Stored
  /** Makes the answer, as JSON text, from the stored result: after the commit, and again for each retry. */
  answer?(call: Call<NoInfer<Input>>, stored: Stored, service: Service): Promise<string>
}

export function defineMethod<Input, Service, Stored extends Json>(
  method: Method<Input, Service, Stored>,
): Method<Input, Service, Stored> {
  return method
}
