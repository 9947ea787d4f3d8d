import type { JsonObject } from '../../../did/json.ts'
import { SEARCH, SearchRequest } from '../../../protocol/directory-search.ts'
import { DIRECTORY_PROFILE } from '../../../protocol/listing.ts'
import { defineMethod } from '../../core/gate/method.ts'
import type { Directory } from '../directory.ts'
import { findCollectionPage } from './collection.ts'

export async function addSearch(directory: Directory): Promise<{ start(): void }> {
  directory.core.pages.push((request) => findCollectionPage(directory, request))
  if (!directory.isHost) return { start() {} }
  const { Searcher } = await import('./searcher.ts')
  const searcher = new Searcher(directory)
  const search = defineMethod({
    name: SEARCH,
    profile: DIRECTORY_PROFILE,
    input: SearchRequest,
    changesState: false,
    async handle({ caller, input }) {
      await directory.access.checkReader(caller.did, input.credentials)
      return (await searcher.search(input)) as JsonObject
    },
  })
  directory.addMethod(search, undefined)
  return searcher
}
