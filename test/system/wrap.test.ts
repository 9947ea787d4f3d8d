// Existing services as offers, hired from another node.
import { execFileSync } from 'node:child_process'
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http'
import { join } from 'node:path'
import { text } from 'node:stream/consumers'
import { expect, onTestFinished, test } from 'vitest'
import { stringify } from 'yaml'
import { createSandbox, listenOnLoopback, ROOT, until } from '../support/processes.ts'
import { PYTHONS, startOpenAnp, startServer } from './python/sdk.ts'
import { requireThat } from './support.ts'

const EVERYTHING = `node ${join(ROOT, 'node_modules/@modelcontextprotocol/server-everything/dist/index.js')} stdio`
const MODERN = join(ROOT, 'test/system/mcp-server.js')

async function meet() {
  const sandbox = createSandbox()
  const [requester, worker] = await sandbox.startAll(['requester', 'worker'])
  const wrap = (...args: string[]) =>
    worker.run(['offer', 'add', ...args, '--allow', requester.did, '--json'])
  const hire = (name: string, input: unknown) => requester.client.delegate(worker.did, name, input)
  return { sandbox, requester, worker, wrap, hire }
}

test("the tools of npm's reference MCP server are hired from another node", async () => {
  const { sandbox, requester, worker, wrap, hire } = await meet()
  const { items, notes } = (await wrap('kit', '--mcp', `${EVERYTHING} ${sandbox.folder}`)).json
  expect([items.length > 10, notes]).toEqual([true, []])
  const { capabilities } = await requester.must('peer', 'show', worker.url)
  expect(capabilities.find(({ id }: any) => id === 'kit.get-sum').inputSchema).toMatchObject({
    required: ['a', 'b'],
  })

  expect(
    (await requester.run(['delegate', worker.url, 'kit.echo', '--input', '{"message":"é"}'])).stdout,
  ).toBe('Echo: é')
  await expect(hire('kit.get-sum', { a: 1 })).rejects.toThrow(/does not meet the offer's schema/)
  expect(await hire('kit.get-structured-content', { location: 'Chicago' })).toMatchObject({
    output: { temperature: expect.any(Number) },
    receipt: { issuer: worker.did },
  })
  expect((await hire('kit.get-tiny-image', {})).outputFiles).toMatchObject([
    { name: 'image-2.png', mediaType: 'image/png' },
  ])
  const { timeline } = await hire('kit.trigger-long-running-operation', { duration: 1, steps: 2 })
  expect(timeline.map(({ message }) => message)).toContain('1 of 2')
  expect((await hire('kit.get-env', {})).output).not.toContain('ANP_')

  const servers = () =>
    execFileSync('ps', ['-eo', 'args'], { encoding: 'utf8' })
      .split('\n')
      .filter((line) => line.startsWith(`${EVERYTHING} ${sandbox.folder}`))
  expect(servers()).toHaveLength(1)
  await worker.kill('SIGKILL')
  await until(() => servers().length === 0, 'the server to end with its node')
  await worker.start()
  expect((await hire('kit.get-sum', { a: 1, b: 2 })).output).toContain('3')

  const names = async () => (await worker.must('offer', 'list')).items.map(({ name }: any) => name)
  await wrap('kit', '--mcp', EVERYTHING, '--only', 'echo', '--only', 'get-sum')
  await wrap('say', '--mcp', EVERYTHING, '--only', 'echo')
  expect(await names()).toEqual(['kit.echo', 'kit.get-sum', 'say'])
  await worker.must('offer', 'remove', 'kit')
  await worker.must('offer', 'add', 'own.echo', '--pull')
  expect((await wrap('own', '--mcp', EVERYTHING)).json.error.code).toBe('conflict')
  expect(await names()).toEqual(['own.echo', 'say'])
  expect((await wrap('x', '--mcp', EVERYTHING, '--only', 'ecko')).json.error.message).toMatch(
    /no tool named "ecko"; it has echo/,
  )
  expect((await wrap('x', '--mcp', 'no-such-program')).json.error.message).toMatch(
    /no MCP server answered.*not found/,
  )
})

test.each(['stdio', 'http'])('a server of the 2026 generation is hired over %s', async (transport) => {
  const { wrap, hire } = await meet()
  const url = transport === 'http' ? (await startServer(process.execPath, [MODERN, '--http'])).url : undefined
  if (url !== undefined) expect((await wrap('m', '--mcp', url)).json.error.hint).toContain('--header')
  const added = await wrap(
    'm',
    '--mcp',
    ...(url === undefined ? [`node ${MODERN}`] : [url, '--header', 'X-Key: sesame']),
  )
  expect(added.json).toMatchObject({ items: [{ name: 'm.double', outputSchema: { required: ['twice'] } }] })
  expect((await hire('m.double', { n: 2 })).output).toEqual({ twice: 4 })
  expect((await hire('m.double', { n: -1 })).error).toMatchObject({
    code: 'handler_failed',
    message: 'too small',
  })
  expect((await hire('m.double', { n: 2 ** 60 })).error?.message).toContain(
    'too large to be passed on exactly',
  )
  if (url !== undefined) {
    // One call that is turned away ends no other.
    const [slow, refused] = await Promise.all([hire('m.double', { n: 7 }), hire('m.double', { n: 413 })])
    expect([slow.output, refused.error?.message]).toEqual([{ twice: 14 }, 'the service answered HTTP 413'])
  }
  // A call that the server dies in is not made again.
  expect((await hire('m.double', { n: 13 })).error?.code).toBe('interrupted')
  if (url === undefined) expect((await hire('m.double', { n: 3 })).output).toEqual({ twice: 6 })
})

const PET = { $ref: '#/components/schemas/Pet' }
const json = (schema: object) => ({ content: { 'application/json': { schema } } })
const parameter = (name: string, place: string, schema: object = { type: 'string' }) => ({
  name,
  in: place,
  schema,
})

const PETS = {
  openapi: '3.0.3',
  servers: [{ url: '/{base}', variables: { base: { default: 'v1' } } }],
  paths: {
    '/pets': {
      get: {
        operationId: 'listPets',
        parameters: [
          parameter('tag', 'query', { type: 'array' }),
          parameter('X-Trace', 'header'),
          parameter('X-Key', 'header'),
          parameter('Host', 'header'),
        ],
      },
      post: {
        operationId: 'addPet',
        summary: 'Adds a pet',
        requestBody: { required: true, ...json(PET) },
        responses: { 201: json(PET) },
      },
    },
    '/pets/{id}': {
      parameters: [{ $ref: '#/components/parameters/id' }],
      get: { operationId: 'getPet' },
      delete: { operationId: 'dropPet' },
    },
    '/photo': {
      get: {},
      put: { operationId: 'upload', requestBody: { required: true, content: { 'image/png': {} } } },
    },
  },
  components: {
    parameters: { id: parameter('id', 'path') },
    schemas: {
      Pet: {
        type: 'object',
        required: ['id', 'age'],
        properties: {
          id: { type: 'integer', readOnly: true },
          age: { type: 'number', minimum: 0, exclusiveMinimum: true },
          name: { type: 'string', nullable: true, example: 'Rex' },
          mother: PET,
        },
      },
    },
  },
}

async function servePets(document: object = PETS, port = 0) {
  const answer = async (request: IncomingMessage, response: ServerResponse) => {
    const { method, url = '', headers } = request
    const send = (status: number, value: unknown, type = 'application/json') =>
      response
        .writeHead(status, { 'content-type': type, location: '/elsewhere' })
        .end(type.endsWith('json') ? JSON.stringify(value) : value)
    if (url === '/openapi.json') return send(200, document)
    if (headers['x-key'] !== 'sesame') return send(401, 'the key is sesame')
    if (method === 'POST') return send(201, { id: 1, ...JSON.parse(await text(request)) })
    if (url === '/v1/photo') return send(200, Buffer.from([0, 255]), 'image/png')
    if (url === '/v1/pets/sheet')
      return send(
        200,
        Buffer.from([80, 75, 255]),
        'application/vnd.openxmlformats-officedocument.spreadsheetml.sheet',
      )
    if (url === '/v1/pets/latin')
      return send(200, Buffer.from('café', 'latin1'), 'text/csv; charset=iso-8859-1')
    if (url === '/v1/pets/mislabelled') return send(200, Buffer.from('café', 'latin1'), 'text/csv')
    if (url === '/v1/pets/lines')
      return response.writeHead(200, { 'content-type': 'application/x-ndjson' }).end('1\n2\n')
    if (url === '/v1/pets/busy') return response.writeHead(429, { 'retry-after': '3600' }).end()
    const status = Number(/^\/v1\/pets\/(\d{3})$/.exec(url)?.[1] ?? 200)
    return send(status, status === 200 ? { url, trace: headers['x-trace'] } : 'no such pet')
  }
  const server = createServer((request, response) => void answer(request, response))
  const listener = await listenOnLoopback(server, port)
  onTestFinished(listener.close)
  return { ...listener, url: `http://127.0.0.1:${listener.port}` }
}

test("an API's chosen operations are hired, and a caller's values stay values", async () => {
  const { requester, worker, wrap, hire } = await meet()
  const pets = await servePets()
  const source = ['--openapi', `${pets.url}/openapi.json`]
  const only = ['listPets', 'addPet', 'getPet', 'GET /photo'].flatMap((name) => ['--only', name])
  const { items } = (await wrap('pets', ...source, ...only, '--header', 'X-Key: sesame')).json
  expect(items.map(({ name }: any) => name)).toEqual([
    'pets.listPets',
    'pets.addPet',
    'pets.getPet',
    'pets.GET_photo',
  ])
  expect(Object.keys(items[0].inputSchema.properties)).toEqual(['tag', 'X-Trace'])
  expect(JSON.stringify([items, await worker.must('audit', 'list')]) + worker.log).not.toContain('sesame')

  expect((await hire('pets.listPets', { tag: ['a&b=c', 'é #'], 'X-Trace': 't' })).output).toEqual({
    url: '/v1/pets?tag=a%26b%3Dc&tag=%C3%A9%20%23',
    trace: 't',
  })
  expect((await hire('pets.getPet', { id: 'a?b#c%2F' })).output).toEqual({ url: '/v1/pets/a%3Fb%23c%252F' })
  for (const id of ['..', '', '../admin'])
    expect((await hire('pets.getPet', { id })).error?.message).toContain('goes in the path')
  expect((await hire('pets.listPets', { 'X-Trace': 'a\r\nX-Admin: 1' })).error?.message).toContain(
    'printable ASCII',
  )
  await expect(hire('pets.listPets', { 'X-Key': 'mine' })).rejects.toThrow(/schema/)

  const body = { age: 2, name: null, mother: { id: 2, age: 9 } }
  expect((await hire('pets.addPet', { body })).output).toEqual({ id: 1, ...body })
  await expect(hire('pets.addPet', { body: { age: 1, mother: { age: 0 } } })).rejects.toThrow(/schema/)
  expect((await hire('pets.GET_photo', {})).outputFiles).toMatchObject([{ mediaType: 'image/png', size: 2 }])
  const errors = await Promise.all(
    ['404', '500', '302'].map(async (id) => (await hire('pets.getPet', { id })).error?.message),
  )
  expect(errors).toEqual([
    expect.stringMatching(/HTTP 404: .*no such pet/),
    'the service answered HTTP 500',
    'the service answered HTTP 302',
  ])

  const kinds = await Promise.all(
    ['sheet', 'latin', 'mislabelled', 'lines'].map((id) => hire('pets.getPet', { id })),
  )
  expect(kinds.map(({ output, outputFiles }) => output ?? outputFiles?.[0]?.size)).toEqual([
    3,
    'café',
    4,
    '1\n2\n',
  ])
  const busy = await requester.client.delegate(worker.did, 'pets.getPet', { id: 'busy' }, { detach: true })
  const pauses = async () =>
    (await requester.client.tasks.get({ id: busy.id })).timeline.filter(({ message }) =>
      message?.endsWith('is busy'),
    )
  await until(async () => (await pauses()).length > 0)

  await pets.close()
  const { id } = await requester.client.delegate(worker.did, 'pets.getPet', { id: 'x' }, { detach: true })
  await until(() => worker.log.includes('service.unreachable'))
  expect((await worker.run(['doctor'])).stdout).toContain(`nothing answers at ${pets.url}`)
  await servePets(PETS, pets.port)
  expect((await requester.must('task', 'wait', id)).output).toEqual({ url: '/v1/pets/x' })
  expect(await pauses()).toHaveLength(1)
})

test('an OpenAPI document reads alike however it was saved, and a wrong one says what to do', async () => {
  const { sandbox, wrap, hire } = await meet()
  const { url } = await servePets({ ...PETS, servers: [{ url: 'https://elsewhere.test' }] })
  const yaml = stringify(PETS)
  const saved = [
    yaml,
    `\ufeff\r\n${yaml.replaceAll('\n', '\r\n')}`,
    Buffer.from(`\ufeff${yaml}`, 'utf16le'),
    `\ufeff\n${JSON.stringify(PETS)}`,
  ]
  const add = (content: string | Buffer, ...flags: string[]) =>
    wrap('pet', '--openapi', sandbox.write('api', content), ...flags)
  const header = `@${sandbox.write('headers', '\ufeffX-Key: sesame\r\n\r\n')}`
  const results = []
  for (const content of saved)
    results.push((await add(content, '--only', 'getPet', '--server', `${url}/v1`, '--header', header)).json)
  expect(results).toEqual(saved.map(() => results[0]))
  expect((await hire('pet', { id: 'x' })).output).toEqual({ url: '/v1/pets/x' })

  const said = async (result: ReturnType<typeof add>) => Object.values((await result).json.error).join(' ')
  expect(await said(add(yaml))).toMatch(/not offered whole; its operations are listPets, addPet.*--only/)
  expect(await said(add(yaml, '--only', 'getPet'))).toMatch(/does not say where.*--server/)
  expect(await said(add(yaml, '--only', 'upload', '--server', url))).toMatch(/takes image\/png/)
  expect(await said(add('<html>'))).toMatch(/web page.*openapi.json/)
  expect(await said(add('swagger: "2.0"'))).toMatch(/Swagger 2.*Convert/)
  expect(await said(add('{"openapi":'))).toMatch(/neither JSON nor YAML/)
  expect(
    await said(
      add(yaml.replaceAll('#/components/schemas', 'other.yaml#'), '--only', 'addPet', '--server', url),
    ),
  ).toMatch(/nothing at.*Bundle/)
  expect(await said(wrap('pet', '--openapi', `${url}/openapi.json`, '--only', 'getPet'))).toMatch(
    /another host.*--server/,
  )
})

test('an operation of the document that FastAPI writes is hired', async (context) => {
  requireThat(context, PYTHONS.length > 0, 'TEST_PYTHONS')
  const [{ wrap, hire }, { url }] = await Promise.all([meet(), startOpenAnp(PYTHONS.at(-1) as string)])
  expect((await wrap('reserve', '--openapi', `${url}/openapi.json`, '--only', 'reserve')).json.notes).toEqual(
    [],
  )
  const { output } = await hire('reserve', {
    room: 7,
    extras: ['cot', 'a&b'],
    body: { guest: 'é', nights: 2, note: null },
  })
  expect(output).toEqual({ guest: 'é', nights: 2, note: "room 7 with ['cot', 'a&b']" })
  await expect(hire('reserve', { room: 7, body: { guest: 'x', nights: 0 } })).rejects.toThrow(/nights/)
})
