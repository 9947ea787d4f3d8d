// A model's hidden reasoning was never said to anyone, so it is neither imported nor exported.
import { isObject, type Json } from '../../did/json.ts'
import { type Loss, under } from './loss.ts'

const PART = /reasoning|thinking/
const MEMBER =
  /^(?:reasoning(?:_content|_details)?(?:_signature)?|thinking(?:_blocks)?|inner_thoughts|inner_monologue)$/

export const noteReasoning = (loss: Loss, path: string): void =>
  loss.add('refused', path.replace(/\[\d+\]/g, '[*]'), 'it is hidden reasoning', 'Nothing.')

export function withoutReasoning<Value extends Json>(value: Value, path: string, loss: Loss): Value {
  if (Array.isArray(value)) {
    return value.flatMap((item, at) => {
      if (!isObject(item) || typeof item.type !== 'string' || !PART.test(item.type))
        return [withoutReasoning(item, under(path, at), loss)]
      noteReasoning(loss, under(path, at))
      return []
    }) as Value
  }
  if (!isObject(value)) return value
  const members = Object.entries(value).flatMap(([name, member]): [string, Json][] => {
    if (MEMBER.test(name) && member) {
      noteReasoning(loss, under(path, name))
      return []
    }
    const call = name === 'arguments' ? parsed(member) : undefined
    if (call === undefined || !Object.keys(call).some((one) => MEMBER.test(one)))
      return [[name, withoutReasoning(member, under(path, name), loss)]]
    noteReasoning(loss, under(path, name))
    return [
      [name, JSON.stringify(Object.fromEntries(Object.entries(call).filter(([one]) => !MEMBER.test(one))))],
    ]
  })
  return Object.fromEntries(members) as Value
}

/** The object that a string holds as JSON, if it does. */
export function parsed(text: Json | undefined): Record<string, Json> | undefined {
  try {
    const value: unknown = typeof text === 'string' ? JSON.parse(text) : undefined
    return isObject(value) ? value : undefined
  } catch {
    return undefined
  }
}
