// The same tools for a harness that has neither MCP nor an adapter: one request a line in, one answer a line out.
import { z } from 'zod'
import { decodeLines } from '../../config/text-file.ts'
import { isObject, parseJson } from '../../did/json.ts'
import { AnyJson, AnyObject, readShape } from '../../protocol/shape.ts'
import { MAX_DEPTH } from '../arguments.ts'
import { CliError } from '../errors.ts'
import { toJsonText } from '../print.ts'
import { toolsOf } from './index.ts'
import { type Agent, defineTool, problemOf, type Tool } from './tool.ts'

const Request = z.strictObject({ id: AnyJson.optional(), tool: z.string(), input: AnyObject.default({}) })

/** These are for the harness to call, and not for its model. The node checks their members. */
const FOR_HARNESS = {
  tools: defineTool({
    description: "The model's tools, each with the JSON Schema of its input",
    input: z.strictObject({}),
    isRead: true,
    run: async (_input, { readOnly }) => ({
      tools: toolsOf(readOnly).map(([name, { description, input }]) => ({
        name,
        description,
        inputSchema: z.toJSONSchema(input, { io: 'input' }),
      })),
    }),
  }),
  context: defineTool({
    description: "Text for the model's prompt",
    input: z.looseObject({}),
    isRead: true,
    run: (input, { client, space }) => client.prompt.build({ space, ...input }),
  }),
  trace: defineTool({
    description: 'Keep what a run did',
    input: z.looseObject({}),
    run: (input, { client, space }) => client.traces.add({ space, ...input }),
  }),
}

async function answer(line: string, findAgent: () => Promise<Agent>): Promise<object> {
  let id: unknown
  let tool: Tool | undefined
  try {
    if (line.includes('\ufffd'))
      throw new CliError('invalid_input', 'the line is not UTF-8 or UTF-16 text', 'Send it as UTF-8.')
    const given = parseJson(line, MAX_DEPTH)
    id = isObject(given) ? given.id : undefined
    const request = readShape(Request, given, 'the line')
    const agent = await findAgent()
    const tools = new Map(toolsOf(agent.readOnly, FOR_HARNESS))
    tool = tools.get(request.tool)
    if (tool === undefined)
      throw new CliError(
        'not_found',
        `there is no ${agent.readOnly ? 'read-only ' : ''}tool ${request.tool}`,
        `There are: ${[...tools.keys()].join(', ')}.`,
      )
    return { id, result: await tool.run(readShape(tool.input, request.input, 'the input'), agent) }
  } catch (error) {
    process.exitCode = 1
    return { id, error: problemOf(error, tool) }
  }
}

/** In order, so that a line can rely on those before it. A bad line costs only itself. */
export async function serveJsonLines(findAgent: () => Promise<Agent>): Promise<void> {
  for await (const line of decodeLines(process.stdin))
    if (line.trim() !== '') process.stdout.write(`${toJsonText(await answer(line, findAgent))}\n`)
}
