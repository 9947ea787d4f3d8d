import { expect, test } from 'vitest'
import { DidDocument, keyDocument } from '../../did/document.ts'
import { beginReading, idOf, Part, readHead, readPage } from '../../protocol/ledger.ts'
import { verifyRating } from '../../protocol/rating.ts'
import { section } from '../support/manual.ts'

function exampleOf(heading: string) {
  const page = section('docs/protocol/profiles.md', `## ${heading}`)
  return { page, json: JSON.parse(/```json\n(.*?)```/s.exec(page)?.[1] as string) }
}

test("the ratings profile's example verifies", () => {
  const { json } = exampleOf('Ratings')
  expect(verifyRating(json, Number(json.seq), 0).stub).toMatchObject({ requester: json.issuer })
})

test("the ledger profile's example verifies, adds up, and has the id that the page gives", () => {
  const { page, json } = exampleOf('The ledger')
  const { head: signed, lines } = Part.parse(json)
  const head = readHead(signed)
  new DidDocument(head.issuer, keyDocument(head.issuer)).verify(signed, 'the paper')
  readPage(head, beginReading(), lines)
  expect(page).toContain(`its id is \`${idOf(signed)}\``)
})
