// An MCP server's tools as offers.
import type { CallToolResult } from '@modelcontextprotocol/client'
import { isObject, type Json, type JsonObject } from '../../../did/json.ts'
import { codeOf, messageOf } from '../../../did/refusal.ts'
import { type Part, valueOf } from '../../../protocol/a2a/objects.ts'
import { CutOff, type TaskContext, TaskFailure, type Wrapped } from '../../tasks/index.ts'
import type { Bridges } from '../bridges.ts'
import type { McpPlace } from './mcp-session.ts'
import { choose, type Piece } from './service.ts'
import { NOT_ADMITTED } from './services.ts'

/** The offer's own timeout ends a call, through its signal. */
const NO_TIMEOUT_MS = 2 ** 31 - 1

export async function listTools({ tasks }: Bridges, place: McpPlace, only: string[]): Promise<Piece[]> {
  // Its own session, so that adding the offer again shows the server as it is now.
  const session = await (await import('./mcp-session.ts')).openSession(tasks, place, () => {})
  const { tools } = await session.client.listTools().finally(() => session.close())
  // One that runs only as an MCP task cannot be called by this client.
  const usable = tools.filter(({ execution }) => execution?.taskSupport !== 'required')
  return choose(usable, ({ name }) => [name], only, 'tool').map((tool) => ({
    name: tool.name,
    description: tool.description ?? tool.title ?? '',
    tags: [],
    inputSchema: tool.inputSchema as Json,
    outputSchema: tool.outputSchema as Json | undefined,
    url: 'url' in place ? place.url : undefined,
    call: place as JsonObject,
  }))
}

/** The client has read it as a double. JSON writes no larger number without an exponent. */
const mayBeRounded = (value: unknown): boolean =>
  typeof value === 'number'
    ? Math.abs(value) > Number.MAX_SAFE_INTEGER && Math.abs(value) < 1e21
    : typeof value === 'object' && value !== null && Object.values(value).some(mayBeRounded)

/** Its structured content, or else its text. Pictures, sound and other bytes go back as files. */
async function outputOf({ content, structuredContent }: CallToolResult, task: TaskContext): Promise<Json> {
  if (mayBeRounded(structuredContent))
    throw new TaskFailure(
      'the tool did its work, but its result has a whole number too large to be passed on exactly',
    )
  const parts: Part[] = []
  for (const [at, block] of content.entries()) {
    const item = block.type === 'resource' ? block.resource : block
    const base64 = 'blob' in item ? item.blob : 'data' in item ? item.data : undefined
    const mediaType = 'mimeType' in item ? item.mimeType : undefined
    if ('text' in item) parts.push({ text: item.text })
    else if (base64 === undefined) parts.push({ data: item as Json })
    else {
      const extension = /^\w+\/([a-z\d]{1,8})$/.exec(mediaType ?? '')?.[1] ?? 'bin'
      await task.attach(`${block.type}-${at + 1}.${extension}`, Buffer.from(base64, 'base64'), mediaType)
    }
  }
  return (structuredContent as Json | undefined) ?? (parts.length === 0 ? null : valueOf(parts))
}

export function callTool(
  { core, services }: Bridges,
  { operation, call }: Wrapped,
  input: Json,
  task: TaskContext,
): Promise<Json> {
  if (!isObject(input)) throw new TaskFailure('the tool takes an object of named arguments')
  return services.withSession(call as McpPlace, async (opening, retire) => {
    const lost = (error: unknown, mayHaveRun: boolean): CutOff => {
      core.log.warn('service.unreachable', { task: task.id, reason: messageOf(error) })
      return new CutOff(mayHaveRun)
    }
    const session = await opening.catch((error: unknown) =>
      Promise.reject(codeOf(error) === 'unauthorized' ? new TaskFailure(NOT_ADMITTED) : lost(error, false)),
    )
    let result: CallToolResult
    try {
      result = await session.client.callTool(
        { name: operation, arguments: input },
        {
          signal: task.signal,
          timeout: NO_TIMEOUT_MS,
          onprogress: ({ message, progress, total }) =>
            void task.progress(
              message ?? (total === undefined ? String(progress) : `${progress} of ${total}`),
            ),
        },
      )
    } catch (error) {
      if (task.signal.aborted) throw error
      const fault = (await import('./mcp-session.ts')).faultOf(error)
      if (fault === 'refused') throw new TaskFailure(messageOf(error))
      if (fault === 401 || fault === 403) throw new TaskFailure(NOT_ADMITTED)
      if (fault === 429) throw new CutOff(false, 0)
      // A server that has restarted says so of a session that it no longer knows.
      const isForgotten =
        (fault === 400 || fault === 404) && session.client.transport?.sessionId !== undefined
      if (typeof fault === 'number' && !isForgotten)
        throw new TaskFailure(`the service answered HTTP ${fault}`)
      retire()
      throw lost(error, fault === 'broken')
    }
    if (!result.isError) return outputOf(result, task)
    const said = result.content.flatMap((block) => (block.type === 'text' ? block.text : []))
    throw new TaskFailure(said.join('\n') || 'the tool failed, and gave no reason')
  })
}
