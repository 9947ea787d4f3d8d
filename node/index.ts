export { type AnpNode, createNode } from './create-node.ts'
export type { NodeOptions } from './options.ts'
export { type OfferOptions, type Task, type TaskContext, TaskFailure } from './tasks/index.ts'
