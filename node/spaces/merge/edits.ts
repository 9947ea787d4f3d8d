import { canonicalize, isObject, type Json } from '../../../did/json.ts'
import { quote, Refusal } from '../../../did/refusal.ts'
import type { Edit } from '../../../protocol/spaces/mergeable.ts'
import { type Backend, type Container, commit, ROOT } from './backend.ts'
import { jsonOf } from './body.ts'
import { Containers } from './containers.ts'
import { Writer } from './writer.ts'

export function applyEdits(doc: Backend, edits: Edit[]): void {
  const containers = new Containers(doc)
  const writer = new Writer(doc, containers)

  /** The container at a path. Only `set` and `add` make what is missing on the way. */
  const reach = ({ op }: Edit, path: string[], last: Container): string | undefined => {
    let id = ROOT
    for (const [at, name] of path.entries()) {
      const type = at === path.length - 1 ? last : 'map'
      const held = doc.getWithType(id, name)
      if (held && held[0] !== type) throw notA(type, path.slice(0, at + 1))
      if (!held && (op === 'unset' || op === 'drop')) return undefined
      id = held ? (held[1] as string) : containers.make(id, name, type)
    }
    return id
  }

  for (const edit of edits) {
    const isOfList = edit.op === 'add' || edit.op === 'drop'
    const id = isOfList ? reach(edit, edit.path, 'list') : reach(edit, edit.path.slice(0, -1), 'map')
    const name = edit.path.at(-1)
    if (id === undefined) continue
    if (edit.op === 'add') writer.insert(id, doc.length(id), edit.value)
    else if (edit.op === 'drop') drop(doc, id, edit.value)
    else if (edit.op === 'unset') {
      if (name !== undefined && doc.getWithType(id, name)) doc.delete(id, name)
    } else if (name !== undefined) writer.set(id, name, edit.value)
    else if (isObject(edit.value)) writer.update(ROOT, edit.value)
    else throw new Refusal('invalid_input', 'the top of a document must be an object')
  }
  commit(doc)
}

function drop(doc: Backend, list: string, value: Json): void {
  const unwanted = canonicalize(value)
  const items = jsonOf(doc, ['list', list]) as Json[]
  for (let at = items.length - 1; at >= 0; at--)
    if (canonicalize(items[at]) === unwanted) doc.delete(list, at)
}

function notA(type: Container, path: string[]): Refusal {
  return new Refusal(
    'invalid_input',
    `${quote(path.join('.'))} is not ${type === 'map' ? 'an object' : 'a list'}`,
  )
}
