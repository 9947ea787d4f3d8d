// Does the tasks of: anp-node offer add shout --pull --allow WHO
import { createClient, TaskFailure } from 'anp-node/client'

await createClient().serve('shout', (text: unknown): string => {
  if (typeof text !== 'string') throw new TaskFailure('send text')
  return text.toUpperCase()
})
