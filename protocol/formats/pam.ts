// PAM's AgentPack, by the layout in its README. With no specification and no sample, this has met no real pack.

import { type Json, many, objectOf } from '../../did/json.ts'
import { Refusal } from '../../did/refusal.ts'
import { readSkillFolders } from './agent-skills.ts'
import { roleNaming } from './definition.ts'
import { CREATED, field, text, time, toContent, UPDATED } from './fields.ts'
import { type Format, keyFor, numbering, opaqueEntry, sha256, textOf } from './model.ts'
import { objectsIn, type Source } from './source.ts'

const ASSETS = {
  'memories/assets.jsonl': 'memory',
  'roles/assets.jsonl': 'role',
  'skills/assets.jsonl': 'skill',
}

const MAPPING = {
  vendor: 'pam',
  fields: [
    text('content'),
    field('kind', 'type'),
    field('tags'),
    field('conflict_key', 'conflictKey'),
    ...['user', 'project', 'agent', 'session'].map((name) => field(`${name}_id`, `scope.${name}`)),
    time('created_at', CREATED),
    time('updated_at', UPDATED),
    time('valid_from', 'validFrom'),
    time('valid_until', 'validUntil'),
    {
      name: 'supersedes',
      to: 'links',
      isRare: true,
      read: (ids: Json) =>
        many(ids).map((id) => ({ rel: 'supersedes', target: keyFor('memory', 'pam', textOf(id)) })),
    },
  ],
}

function checkSums(source: Source): void {
  const given = source.files.has('checksums.json') ? objectOf(source.data('checksums.json')) : {}
  const sums = Object.entries(objectOf(given.files ?? given)).flatMap(([path, sum]) => {
    const [hex] = /[\da-f]{64}/i.exec(textOf(sum)) ?? []
    return hex === undefined ? [] : [[path, hex.toLowerCase()] as const]
  })
  if (sums.length === 0)
    source.loss.add(
      'degraded',
      'checksums.json',
      'its layout is not one that we know, so nothing was checked',
    )
  for (const [path, hex] of sums) {
    const file = source.files.get(path)
    if (file === undefined || sha256(file.bytes) !== hex)
      throw new Refusal('invalid_input', `${path} is missing, or does not match its checksum`, {
        hint: 'Get the pack again.',
      })
  }
}

export const pam: Format = {
  name: 'pam',
  aliases: ['agentpack'],
  detect: ({ files }) => files.has('manifest.json') && Object.keys(ASSETS).some((path) => files.has(path)),
  read(source, bundle) {
    const { loss } = source
    loss.add(
      'degraded',
      '(pack)',
      'this reader follows a documented layout, and is untested against real packs',
      'Compare the result with the source.',
    )
    checkSums(source)
    const [unique, named] = [numbering(), roleNaming()]
    for (const file of readSkillFolders(source, bundle)) {
      const kind = Object.entries(ASSETS).find(([path]) => path === file)?.[1]
      if (file === 'signature.json')
        loss.add('degraded', file, 'what it signs is not documented, so it was not checked')
      else if (file === 'manifest.json')
        bundle.entries.push(opaqueEntry('pam', 'manifest', null, objectOf(source.data(file)), file))
      else if (/^evidence\/.*\.json$/.test(file))
        bundle.entries.push({
          key: keyFor('evidence', 'pam', [file]),
          path: file,
          content: { body: source.data(file) },
        })
      else if (kind === undefined && file !== 'checksums.json')
        loss.add('refused', file, 'it is not in the documented layout')
      if (kind === undefined) continue
      for (const [asset, path] of objectsIn(source.data(file), `${file}#`, loss)) {
        const name = textOf(asset.name ?? asset.id ?? kind)
        const key =
          kind === 'memory'
            ? keyFor(kind, 'pam', unique(asset.id ?? asset))
            : named(name).replace('role', kind)
        if (bundle.entries.some((one) => kind === 'skill' && one.key === key))
          loss.add('degraded', path, 'its SKILL.md is taken in its place')
        else if (asset.content === undefined) loss.add('refused', path, 'it has no content')
        else {
          loss.count(file.split('/')[0] as string)
          bundle.entries.push({ key, path, content: toContent(MAPPING, asset, path, loss) })
        }
      }
    }
  },
}
