import { fingerprintOf } from '../../../did/did.ts'
import { verifyProof } from '../../../did/proof.ts'
import { DESCRIPTION_PATH, DESCRIPTION_SERVICE } from '../../identity/index.ts'
import { type Checks, demand, offered } from '../check.ts'
import { checkedDocument, descriptionOf, documentOf, rawDocument } from '../subject.ts'

export const identity: Checks = {
  document: {
    title: 'The DID resolves to a document with that id',
    clause: 'ANP-03, resolution',
    run: rawDocument,
  },
  proof: {
    title: "The document's proof holds, by the key whose fingerprint ends the DID",
    clause: 'ANP-03, key binding and document proof',
    async run(subject) {
      const document = await checkedDocument(subject)
      const { did, json } = document
      offered(
        json.proof !== undefined || fingerprintOf(did) !== undefined,
        'this kind of DID needs none, and it has none',
      )
      const keyOf = (id: string): ReturnType<typeof document.key> =>
        document.key(id.startsWith('#') ? did + id : id, 'assertionMethod')
      if (json.proof !== undefined) verifyProof(json, keyOf, 'document')
    },
  },
  keys: {
    title: 'The document lists a usable key under authentication',
    clause: 'ANP-03, the DID document',
    async run(subject) {
      const document = await documentOf(subject)
      const [first] = document.keyIds('authentication')
      demand(first !== undefined, 'it lists none')
      document.key(first, 'authentication')
    },
  },
  service: {
    title: 'The document points to the description, which names that DID',
    clause: 'ANP-03, services',
    async run(subject) {
      const document = await documentOf(subject)
      const { url, json } = await descriptionOf(subject)
      const home = offered(
        document.service(DESCRIPTION_SERVICE),
        'the document has no AgentDescription service',
      )
      demand(
        [url, url + DESCRIPTION_PATH].includes(home),
        `it points to ${home}, and the description is at ${url}`,
      )
      demand(
        [json.did ?? document.did, json.identifier].includes(document.did),
        'the description names another DID',
      )
    },
  },
}
