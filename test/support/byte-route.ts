import { Api } from '../../node/core/api/api.ts'
import type { AnpNode } from '../../node/create-node.ts'

/** A route that takes or gives bytes is not among the calls of a node that does not listen. */
export function byteRouteOf(process: AnpNode, name: string): any {
  const { invoke } = Object.getOwnPropertyDescriptors(Api.prototype)
  let route: unknown
  Api.prototype.invoke = async function () {
    route = this.byteRoutes.get(name)
  }
  void process.api.node.status()
  Object.defineProperties(Api.prototype, { invoke })
  return route
}
