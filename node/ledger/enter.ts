import { digestOf } from '../../did/digest.ts'
import type { JsonObject } from '../../did/json.ts'
import { parseTime } from '../../did/time.ts'
import { FREE } from '../../protocol/price.ts'
import type { ReceiptSubject } from '../../protocol/receipt.ts'
import { isFinal } from '../../protocol/task.ts'
import { pages } from '../core/store/store.ts'
import type { Work } from '../core/work.ts'
import { type Ended, partKey, TASK_PREFIX, type TaskRecord } from '../tasks/index.ts'
import { tallySpending } from './budgets/spending.ts'
import { debtOf } from './debt.ts'
import { entryKey, insert, keepReceipt, type Proof, proofKey } from './entries.ts'
import type { Ledger } from './ledger.ts'

const BEGUN = 'ledger-begun'

export const isPriced = ({ price = FREE }: TaskRecord): boolean => price !== FREE

/** When the requester made the task, by its own clock. */
async function askedAt(work: Work, task: TaskRecord): Promise<number> {
  const request = await work.get<{ params: { meta: JsonObject } }>(partKey(task.id, 'request'))
  return parseTime(request?.params.meta.created_at) ?? task.createdAt
}

async function expectation({ core, tasks }: Ledger, work: Work, task: TaskRecord): Promise<Proof> {
  const asThen = await tasks.objects.getIn<JsonObject>(work, task, task.documents?.requester ?? '')
  const { files = [], value } = task.inputs ?? {}
  return {
    facts: {
      id: (asThen?.id as string | undefined) ?? core.self.did,
      taskId: task.id,
      capability: task.capability,
      price: task.price as string,
      requestDigest: task.requestDigest as string,
      termsDigest: task.termsDigest,
      inputDigest: task.inputDigest,
      attachments: [...files, ...(value === undefined ? [] : [value])].map(({ digest }) => digest),
      grants: task.grants?.map(digestOf),
    },
  }
}

/** Enters a priced task that has ended, unless nothing can be owed for it or it is entered already. */
export async function enter(ledger: Ledger, work: Work, ended: Ended): Promise<void> {
  const { core, tasks } = ledger
  const { task } = ended
  const state = await debtOf(ended)
  const id = task.requestDigest as string
  if (state === 'none' || core.lineage.same(task.peer, core.self.did)) return
  if ((await work.getText(entryKey(id))) !== undefined) return
  const receipt = await ended.readReceipt()
  const finishedAt = parseTime((receipt?.credentialSubject as ReceiptSubject | undefined)?.finishedAt)
  const isWorker = task.role === 'worker'
  // It was sent before this home kept budgets.
  if (!isWorker && task.reserved === undefined && state !== 'disputed')
    tallySpending(work, { price: task.price as string, worker: task.peer, at: task.createdAt }, 1n)
  insert(work, {
    id,
    task: isWorker ? task.wireId : task.id,
    peer: task.peer,
    side: isWorker ? 'receivable' : 'payable',
    capability: task.capability,
    price: task.price as string,
    state,
    at: task.timeline.at(-1)?.at ?? work.now,
    knownAt: isWorker ? await askedAt(work, task) : (finishedAt ?? 0),
    code: task.error?.code,
  })
  if (receipt === undefined) return work.put(proofKey(id), await expectation(ledger, work, task))
  const digest = task.documents?.worker as string
  await keepReceipt(core, work, id, receipt, digest, () =>
    tasks.objects.getIn<JsonObject>(work, task, digest),
  )
}

/** Enters the tasks that ended before this home had a ledger. After a crash it begins again, and repeats none. */
export async function enterEarlier(ledger: Ledger): Promise<void> {
  const { store, transact } = ledger.core
  if ((await store.get(BEGUN)) !== undefined) return
  for await (const page of pages(store, { prefix: TASK_PREFIX })) {
    const priced = page
      .map(([, text]) => JSON.parse(text) as TaskRecord)
      .filter((task) => isFinal(task.state) && isPriced(task))
    // A work holds all that it has read, and a request or a result may be as large as an envelope.
    while (priced.length > 0) {
      const some = priced.splice(0, 25)
      await transact(async (work) => {
        for (const task of some) {
          const readReceipt = async (): Promise<JsonObject | undefined> =>
            (await work.get<{ receipt: JsonObject }>(partKey(task.id, 'result')))?.receipt
          await enter(ledger, work, { task, readReceipt })
        }
      })
    }
  }
  await transact((work) => work.put(BEGUN, work.now))
}
