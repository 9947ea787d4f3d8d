// Agents that run no anp-node, as the local API shows and saves them.
import { z } from 'zod'
import { parseHostedDid } from '../../did/did.ts'
import { quote, Refusal } from '../../did/refusal.ts'
import { timestamp } from '../../did/time.ts'
import { AnyJson } from '../../protocol/shape.ts'
import { defineOperation, listOf, Paging, type Principal, pageOf } from '../core/api/operation.ts'
import { type BridgedPeer, DESCRIPTION_SERVICE, Peer, PeerName, type SavedPeer } from '../identity/index.ts'
import { Guarantee, lacksOf, Protocol } from '../tasks/index.ts'
import type { Bridges } from './bridges.ts'
import { isSameOrigin, type Remote } from './outward/remote.ts'

const Saved = z.object({
  name: z.string(),
  url: z.string(),
  protocol: Protocol,
  hasToken: z.boolean(),
  addedAt: z.string(),
})

const Described = z.object({
  url: z.string().describe('That of its ad.json or agent card'),
  bridge: Protocol,
  version: z.string().optional().describe('Of A2A'),
  name: z.string(),
  description: z.string(),
  did: z.string().optional().describe('Its own word, which nothing proves'),
  isNode: z.boolean().describe('Whether it says that it also takes signed tasks'),
  blocked: z.boolean(),
  lacks: z.array(Guarantee),
  capabilities: z.array(
    z.object({
      id: z.string(),
      name: z.string().describe('What the agent calls it'),
      description: z.string(),
      intentTags: z.array(z.string()),
      inputSchema: AnyJson.optional(),
      outputSchema: AnyJson.optional(),
    }),
  ),
})

const viewSaved = ({ token, ...peer }: BridgedPeer): z.output<typeof Saved> => ({
  ...peer,
  hasToken: token !== undefined,
})

/** What a PEER leads to: a saved name's URL, a URL, or the description that a DID's document points to. */
async function describePeer(
  { core, tasks: { peers }, describer }: Bridges,
  peer: string,
  principal: Principal,
  token?: string,
): Promise<Remote> {
  const address = peers.bridged.get(peer)?.url ?? peers.addressOf(peer)
  peers.authorize(principal, address)
  if (address.startsWith('http')) return describer.read(address, token)
  const document = await core.documents.follow(await peers.didAt(address))
  const url = document.service(DESCRIPTION_SERVICE) ?? ''
  // The document named it and not the operator, so on another host it would get that host's leave to be dialled.
  if (URL.canParse(url) && new URL(url).host === parseHostedDid(document.did)?.host)
    return describer.read(url, token)
  throw new Refusal('unsupported', `${document.did} points to no description on its own host`, {
    hint: "Give the URL of the agent's ad.json or of its agent card.",
  })
}

export const bridgeOperations = {
  'bridges.show': defineOperation({
    route: 'GET /v1/bridges/{peer}',
    summary: 'What an agent offers by plain ANP or A2A',
    scope: 'agent',
    input: z.strictObject({ peer: Peer }),
    output: Described,
    async handle({ peer }, { principal }, bridges: Bridges) {
      const { url, protocol, endpoint, name, description, did, isNode, offers } = await describePeer(
        bridges,
        peer,
        principal,
      )
      const { peers } = bridges.tasks
      return {
        url,
        bridge: protocol,
        version: endpoint?.version,
        name,
        description,
        did,
        isNode,
        blocked: peers.isBlockedPlace(url) || (did !== undefined && peers.isBlocked(did)),
        lacks: lacksOf('requester', protocol),
        capabilities: offers.map(({ id, name, description, tags, inputSchema, outputSchema }) => ({
          id,
          name,
          description,
          intentTags: tags,
          inputSchema,
          outputSchema,
        })),
      }
    },
  }),

  'bridges.add': defineOperation({
    route: 'POST /v1/bridges',
    summary: 'Save an agent that speaks plain ANP or A2A under a name, with the token that it wants',
    scope: 'admin',
    input: z.strictObject({
      name: PeerName,
      peer: Peer,
      token: z
        .string()
        .regex(/^[!-~]{1,8192}$/, 'must be one word of ASCII')
        .optional(),
    }),
    output: Saved,
    async handle({ name, peer, token }, { principal }, bridges: Bridges) {
      const {
        core,
        tasks: { peers },
      } = bridges
      const { url, protocol, endpoint } = await describePeer(bridges, peer, principal, token)
      if (token !== undefined && (endpoint === undefined || !isSameOrigin(url, endpoint.url))) {
        const why =
          endpoint === undefined
            ? 'is called with signatures, and takes no token'
            : `has its requests go to ${new URL(endpoint.url).origin}, where its token would not be sent`
        throw new Refusal('invalid_input', `${url} ${why}`, {
          hint:
            endpoint === undefined ? 'Leave out --token.' : "Give the URL of the agent's card on that host.",
        })
      }
      return core.transact(async (work) => {
        const before = await work.get<BridgedPeer>(peers.bridged.keyOf(name))
        const owner = (await work.get<SavedPeer>(peers.saved.keyOf(name)))?.did ?? before?.url ?? url
        // A task knows its agent by URL, so two names for one could not keep their tokens apart.
        const twin = peers.bridged.all().find((one) => one.url === url && one.name !== name)
        if (owner !== url || twin !== undefined) {
          const [taken, by] = twin === undefined ? [name, owner] : [twin.name, url]
          throw new Refusal('conflict', `${taken} is already the name of ${by}`, {
            hint: `First run "anp-node peer remove ${taken}".`,
          })
        }
        const saved = {
          name,
          url,
          protocol,
          token: token ?? before?.token,
          addedAt: before?.addedAt ?? timestamp(work.now),
        }
        work.put(peers.bridged.keyOf(name), saved)
        work.audit('peer.added', { name, peer: url, bridge: protocol, by: principal.name })
        return viewSaved(saved)
      })
    },
  }),

  'bridges.list': defineOperation({
    route: 'GET /v1/bridges',
    summary: 'List the saved agents without anp-node that the token reaches',
    scope: 'agent',
    input: z.strictObject(Paging),
    output: listOf(Saved.extend({ blocked: z.boolean() })),
    handle(paging, { principal }, { tasks: { peers } }: Bridges) {
      const shown = peers.bridged.all().filter(({ url }) => peers.reach(principal, url)?.length !== 0)
      const rows = shown.map((peer) => ({ ...viewSaved(peer), blocked: peers.isBlockedPlace(peer.url) }))
      return pageOf(rows, ({ name }) => name, paging)
    },
  }),

  'bridges.remove': defineOperation({
    route: 'DELETE /v1/bridges/{name}',
    summary: 'Forget such a name, and its token',
    scope: 'admin',
    input: z.strictObject({ name: z.string() }),
    output: Saved,
    handle: ({ name }, { principal }, { core, tasks: { peers } }: Bridges) =>
      core.transact(async (work) => {
        const saved = await work.get<BridgedPeer>(peers.bridged.keyOf(name))
        if (saved === undefined)
          throw new Refusal('not_found', `no peer is saved as ${quote(name)}`, {
            hint: 'See "anp-node peer list".',
          })
        work.delete(peers.bridged.keyOf(name))
        work.audit('peer.removed', { name, peer: saved.url, by: principal.name })
        return viewSaved(saved)
      }),
  }),
}
