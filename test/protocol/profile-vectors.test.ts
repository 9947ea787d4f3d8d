import { readFileSync } from 'node:fs'
import { expect, test } from 'vitest'
import { DidDocument, keyDocument } from '../../did/document.ts'
import { beginReading, idOf, Part, readHead, readPage } from '../../protocol/ledger.ts'
import { verifyRating } from '../../protocol/rating.ts'

function exampleOf(name: string) {
  const page = readFileSync(new URL(`../../docs/protocol-${name}.md`, import.meta.url), 'utf8')
  return { page, json: JSON.parse(/```json\n(.*?)```/s.exec(page)?.[1] as string) }
}

test("the ratings page's example verifies", () => {
  const { json } = exampleOf('ratings')
  expect(verifyRating(json, Number(json.seq), 0).stub).toMatchObject({ requester: json.issuer })
})

test("the ledger page's example verifies, adds up, and has the id that the page gives", () => {
  const { page, json } = exampleOf('ledger')
  const { head: signed, lines } = Part.parse(json)
  const head = readHead(signed)
  new DidDocument(head.issuer, keyDocument(head.issuer)).verify(signed, 'the paper')
  readPage(head, beginReading(), lines)
  expect(page).toContain(`its id is \`${idOf(signed)}\``)
})
