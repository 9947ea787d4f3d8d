// Markdown memory: AGENTS.md, CLAUDE.md, MEMORY.md, USER.md, HUMAN.md and the files beside them. A file is one record.

import { objectOf } from '../../did/json.ts'
import { readSkillFolders } from './agent-skills.ts'
import { CREATED, carriedBy, field, rare, time, timeOf, toContent, toItem, UPDATED } from './fields.ts'
import { indexesFor, isGenerated, isMarkdown, placing, withFrontMatter } from './folder.ts'
import { type Entry, type Format, isMemory, keyFor, textOf } from './model.ts'
import type { Source } from './source.ts'

const MAPPING = {
  vendor: 'markdown',
  fields: [
    field('name', 'title'),
    ...['title', 'description', 'label'].map((name) => rare(field(name, 'title'))),
    field('type'),
    field('tags'),
    field('user', 'scope.user'),
    time('created', CREATED),
    ...['created_at', 'date'].map((name) => rare(time(name, CREATED))),
    ...['updated', 'updated_at', 'modified'].map((name) => rare(time(name, UPDATED))),
  ],
}

function readFile(source: Source, path: string): Entry | undefined {
  const { loss, files } = source
  const { head, body } = source.markdown(path)
  if (isGenerated(head)) {
    loss.add('mapped', path, 'it is an index that an export made, and holds no memory')
    return undefined
  }
  loss.count('files')
  loss.add('mapped', path, "its text is the record's body")
  if (/(^|\/)(AGENTS|CLAUDE)\.md$/i.test(path))
    loss.add(
      'degraded',
      path,
      'it comes in as a memory, and not as standing instructions',
      'For that, run "anp-node role propose" on it.',
    )
  if (/^@\S+$/m.test(body))
    loss.add('degraded', path, 'the files that it includes by @path are not followed', 'Import them too.')
  if (/^- \[.*\]\(.*\.md\) \S/m.test(body))
    loss.add(
      'degraded',
      path,
      'its lines sum up other files, and stay when one of those is forgotten',
      'Edit or forget it too, then.',
    )
  const content = toContent(MAPPING, head, `${path}#`, loss)
  const updated = files.get(path)?.modified
  const imported = { ...(updated && { updated }), ...objectOf(content.extensions?.imported) }
  const kind = /(^|\/)(USER|HUMAN)\.md$/i.test(path) ? 'profile' : 'memory'
  const isOurs = typeof head.key === 'string' && keyFor(kind, 'md', head.key) === head.key
  const key = keyFor(kind, 'md', isOurs ? (head.key as string) : [path])
  return {
    key,
    path,
    isLocal: !isOurs,
    content: {
      ...content,
      body,
      path,
      mediaType: 'text/markdown',
      extensions: { ...content.extensions, imported },
    },
  }
}

export const markdown: Format = {
  name: 'markdown',
  aliases: ['md'],
  detect: ({ files }) => [...files.keys()].some(isMarkdown),
  read(source, bundle) {
    for (const path of readSkillFolders(source, bundle)) {
      if (source.isFolder && !isMarkdown(path))
        source.loss.add('refused', path, 'it is not markdown', 'If it holds memories, import it by itself.')
      else bundle.entries.push(...[readFile(source, path) ?? []].flat())
    }
  },
  writer: {
    takes: isMemory,
    carries: [...carriedBy(MAPPING.fields, 'markdown'), 'body', 'path', 'mediaType'],
    isFolder: true,
    write({ entries }, loss) {
      const place = placing(loss)
      const files = entries.map((entry) => {
        const path = place(entry)
        const isTheirs = /^\w+\/md-/.test(entry.key) && path === entry.content.path
        const head = { ...(!isTheirs && { key: entry.key }), ...toItem(MAPPING, entry) }
        return {
          path,
          data: withFrontMatter(head, textOf(entry.content.body)),
          modified: timeOf(entry, UPDATED),
        }
      })
      return [...files, ...indexesFor(files, [''])]
    },
  },
}
