import { readBundle } from '@automerge/automerge'
import { Refusal } from '../../../did/refusal.ts'
import { type Backend, emptyBackend } from './backend.ts'
import { bodyOf } from './body.ts'
import { type Chunk, chunksOf } from './chunks.ts'
import { applyEdits } from './edits.ts'
import { checkHistory } from './history.ts'
import type { Merged, MergeJob } from './job.ts'

/** Holds one job's document. Nothing else frees Automerge's memory in time for the next job. */
class Draft {
  doc = emptyBackend()

  replace(next: Backend): void {
    this.doc.free()
    this.doc = next
  }

  /** Saves and loads it, which drops the changes that wait for others: they are saved after the first chunk. */
  reload(): Buffer {
    const [{ bytes }] = chunksOf(Buffer.from(this.doc.save())) as unknown as [Chunk]
    this.replace(emptyBackend())
    this.doc.loadIncremental(bytes)
    return bytes
  }
}

export function merge(job: MergeJob, actor: string | undefined): Merged {
  const draft = new Draft()
  try {
    const merged = mergeInto(draft, job, actor)
    draft.doc.free()
    return merged
  } catch (error) {
    // After any other failure the process is replaced, and a call to free could only hide the cause.
    if (error instanceof Refusal) draft.doc.free()
    throw error
  }
}

function mergeInto(
  draft: Draft,
  { document = '', changes = [], edits = [] }: MergeJob,
  actor?: string,
): Merged {
  absorb(draft.doc, [document])
  const given = draft.doc.getHeads()
  absorb(draft.doc, changes)
  const isIncomplete = draft.doc.getMissingDeps([]).length > 0
  let made: Uint8Array = new Uint8Array()
  if (edits.length > 0) {
    // An edit may make the very container that a waiting change lacks, and must not pass that off as its own.
    if (isIncomplete) draft.reload()
    const heads = draft.doc.getHeads()
    draft.replace(draft.doc.fork(actor))
    applyEdits(draft.doc, edits)
    made = draft.doc.saveSince(heads)
  }
  // Automerge applies some changes that it cannot load again. Stored, one would spoil the record for good.
  const saved = draft.reload()
  const body = bodyOf(draft.doc)
  checkHistory(draft.doc, given, body)
  return {
    document: saved.toString('base64'),
    body,
    made: Buffer.from(made).toString('base64'),
    isChanged: draft.doc.getHeads().join() !== given.join(),
    isIncomplete,
  }
}

function absorb(doc: Backend, encoded: string[]): void {
  // Applied together, since each call costs time in proportion to the document.
  const changes: Uint8Array[] = []
  for (const text of encoded) {
    for (const { kind, bytes } of chunksOf(Buffer.from(text, 'base64'))) {
      if (kind === 'change') changes.push(bytes)
      else load(doc, kind, bytes)
    }
  }
  if (changes.length > 0) doc.applyChanges(changes)
}

/** Only an empty document refuses a chunk that it cannot read. Any other skips it in silence. */
function load(doc: Backend, kind: 'document' | 'bundle', bytes: Buffer): void {
  if (kind === 'bundle') readBundle(bytes)
  else if (doc.getHeads().length > 0 || doc.getMissingDeps([]).length > 0) {
    const alone = emptyBackend()
    alone.loadIncremental(bytes)
    doc.merge(alone)
    alone.free()
    return
  }
  doc.loadIncremental(bytes)
}
