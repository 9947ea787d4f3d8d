import { type ChildProcess, fork } from 'node:child_process'
import { Refusal } from '../../../did/refusal.ts'
import { ANSWER_TIMEOUT_MS } from './device.ts'
import type { Calls, Reply } from './pkcs11-child.ts'
import { SIGNER_SECRETS } from './secret.ts'

const EXIT_TIMEOUT_MS = 1000

/**
 * A PKCS#11 module, loaded in a child process. Its calls block and cannot be cancelled, it may crash, and
 * many a module finds a device that has come back only when it is loaded afresh.
 */
export class ModuleProcess {
  readonly #child: ChildProcess
  readonly #pending: { resolve(result: unknown): void; reject(error: Refusal): void }[] = []
  readonly #exited: Promise<void>
  #timer: NodeJS.Timeout | undefined
  #failure: Refusal | undefined

  constructor(env: NodeJS.ProcessEnv) {
    const inherited = Object.entries(env).filter(
      ([name]) => !name.startsWith('ANP_') && !SIGNER_SECRETS.includes(name),
    )
    this.#child = fork(new URL('./pkcs11-child.js', import.meta.url), {
      env: Object.fromEntries(inherited),
      execArgv: [],
      serialization: 'advanced',
      stdio: ['ignore', 'ignore', 'ignore', 'ipc'],
    })
    this.#exited = new Promise((resolve) => {
      const end = (reason: string): void => {
        this.#fail(reason)
        resolve()
      }
      this.#child.on('exit', (status, signal) => end(`ended with ${signal ?? `status ${status}`}`))
      this.#child.on('error', (error) => end(`could not be run: ${error.message}`))
    })
    this.#child.on('message', (reply: Reply) => this.#receive(reply))
    // An idle key keeps no program running. While a call is pending, its timer does.
    this.#child.unref()
    this.#child.channel?.unref()
  }

  call<Name extends keyof Calls>(
    name: Name,
    input: Parameters<Calls[Name]>[0],
  ): Promise<ReturnType<Calls[Name]>> {
    if (this.#failure !== undefined) return Promise.reject(this.#failure)
    return new Promise((resolve, reject) => {
      if (this.#pending.push({ resolve, reject }) === 1) this.#watch()
      // A send fails only when the child has gone, which its exit reports.
      this.#child.send([name, input], () => {})
    })
  }

  async close(): Promise<void> {
    this.#fail('was closed')
    if (this.#child.connected) this.#child.disconnect()
    const timer = setTimeout(() => this.#child.kill('SIGKILL'), EXIT_TIMEOUT_MS)
    this.#child.ref()
    await this.#exited
    clearTimeout(timer)
  }

  #receive(reply: Reply): void {
    const caller = this.#pending.shift()
    this.#watch()
    if ('code' in reply) caller?.reject(new Refusal(reply.code, reply.message, { hint: reply.hint }))
    else caller?.resolve(reply.result)
  }

  /** Times the oldest call, which is the one that the module is working on. */
  #watch(): void {
    clearTimeout(this.#timer)
    if (this.#pending.length === 0) return
    this.#timer = setTimeout(
      () => this.#fail(`did not answer in ${ANSWER_TIMEOUT_MS / 1000} s`),
      ANSWER_TIMEOUT_MS,
    )
  }

  #fail(reason: string): void {
    this.#failure ??= new Refusal('unavailable', `the PKCS#11 module ${reason}`, {
      hint: 'Check the device and its connection.',
    })
    clearTimeout(this.#timer)
    for (const caller of this.#pending.splice(0)) caller.reject(this.#failure)
  }
}
