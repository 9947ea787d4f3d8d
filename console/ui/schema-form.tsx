// Fields for a peer's JSON Schema. The node checks the input against all of it, so a pattern never runs here.
import type { VNode } from 'preact'
import type { Json } from '../../did/json.ts'
import { spell } from '../spell.ts'
import { Field } from './fields.tsx'
import { cut, textOf } from './values.tsx'

type Schema = Record<string, unknown>

export interface Control {
  view: VNode
  /** `undefined` leaves the member out. */
  read(data: FormData): unknown
}

const MAX_DEPTH = 4
const MAX_FIELDS = 200

const asSchema = (value: unknown): Schema =>
  typeof value === 'object' && value !== null ? (value as Schema) : {}
const wordsOf = (value: unknown): string | undefined =>
  typeof value === 'string' ? cut(value, 500) : undefined

export function readJson(text: string, label: string): Json {
  try {
    return JSON.parse(text, (_key, value: unknown) => {
      if (typeof value === 'number' && Math.abs(value) > Number.MAX_SAFE_INTEGER)
        throw new Error('a number is too large to be exact')
      return value
    }) as Json
  } catch (error) {
    throw new Error(`${label} is not JSON that can be sent: ${(error as Error).message}`)
  }
}

/** What the form cannot express becomes a field of JSON. */
export function controlOf(root: unknown, title: string): Control {
  let count = 0

  function follow(given: unknown): Schema {
    const schema = asSchema(given)
    const { $ref, anyOf } = schema
    // As pydantic and zod write a member that may be absent.
    const kinds = Array.isArray(anyOf) ? anyOf.filter((one) => asSchema(one).type !== 'null') : []
    if (kinds.length === 1) return { ...follow(kinds[0]), ...schema }
    if (typeof $ref !== 'string' || !$ref.startsWith('#/')) return schema
    return {
      ...asSchema(
        $ref
          .split('/')
          .slice(1)
          .reduce((at, step) => asSchema(at)[step], root),
      ),
      ...schema,
    }
  }

  function group(schema: Schema, label: string, isNeeded: boolean, depth: number): Control {
    const needed = Array.isArray(schema.required) ? schema.required : []
    const members = Object.entries(asSchema(schema.properties)).map(
      ([name, inner]) => [name, build(inner, name, isNeeded && needed.includes(name), depth + 1)] as const,
    )
    const views = members.map(([, { view }]) => view)
    return {
      view:
        depth === 0 ? (
          <>{views}</>
        ) : (
          <fieldset key={label}>
            <legend>{isNeeded ? label : `${label} (optional)`}</legend>
            {views}
          </fieldset>
        ),
      read(data) {
        const given = members
          .map(([name, member]) => [name, member.read(data)])
          .filter(([, value]) => value !== undefined)
        return given.length === 0 && !isNeeded ? undefined : Object.fromEntries(given)
      },
    }
  }

  function build(given: unknown, key: string, isNeeded: boolean, depth: number): Control {
    const schema = follow(given)
    const type = [schema.type].flat().find((one) => one !== 'null')
    const [name, label] = [`field${count++}`, cut(wordsOf(schema.title) || key || '(no name)', 100)]
    const members = Object.keys(asSchema(schema.properties)).length
    if (members > 0 && depth < MAX_DEPTH && (count += members) < MAX_FIELDS)
      return group(schema, label, isNeeded, depth)

    // A field cannot spell out what is invisible, and that would be sent in the operator's name.
    const offered = JSON.stringify(schema.default ?? null)
    const first = spell(offered) === offered ? (schema.default ?? undefined) : undefined
    const control = (input: VNode, parse: (text: string) => unknown, how = ''): Control => ({
      view: (
        <Field
          key={name}
          label={isNeeded || depth === 0 ? label : `${label} (optional)`}
          help={`${wordsOf(schema.description) ?? ''} ${how}`.trim()}
        >
          {input}
        </Field>
      ),
      read(data) {
        const text = (data.get(name) as string).replaceAll('\r\n', '\n')
        return text === '' && !isNeeded ? undefined : parse(text)
      },
    })
    const choices: unknown =
      'const' in schema ? [schema.const] : (schema.enum ?? (type === 'boolean' ? [true, false] : undefined))
    if (Array.isArray(choices) && choices.length <= MAX_FIELDS) {
      const select = (
        <select name={name} required={isNeeded}>
          <option value="">{isNeeded ? 'Choose…' : 'Leave out'}</option>
          {choices.map((one, at) => (
            <option key={at} value={at} selected={one === first || undefined}>
              {cut(textOf(one, 0), 200)}
            </option>
          ))}
        </select>
      )
      return control(select, (at) => choices[Number(at)])
    }
    if (type === 'number' || type === 'integer') {
      const step = type === 'integer' ? 1 : 'any'
      const input = (
        <input name={name} type="number" step={step} required={isNeeded} defaultValue={textOf(first)} />
      )
      return control(input, (text) => readJson(String(Number(text)), label))
    }
    const area = (text: string, rows: number): VNode => (
      <textarea
        name={name}
        rows={rows}
        defaultValue={text}
        required={isNeeded && Number(schema.minLength) > 0}
      />
    )
    if (type === 'string' || (depth === 0 && Object.keys(schema).length === 0))
      return control(area(textOf(first), depth === 0 ? 4 : 1), (text) => text)
    if (type === 'array' && follow(schema.items).type === 'string')
      return control(
        area(Array.isArray(first) ? first.join('\n') : '', 3),
        (text) => text.split('\n').filter(Boolean),
        'One to a line.',
      )
    return control(area(JSON.stringify(first) ?? '', 4), (text) => readJson(text, label), 'As JSON.')
  }

  return build(root, title, true, 0)
}
