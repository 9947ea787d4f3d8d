export { type Client, createClient } from './client.ts'
export type { DelegateOptions, Task } from './delegate.ts'
export type { NodeEvent } from './events.ts'
export { ApiError } from './http.ts'
