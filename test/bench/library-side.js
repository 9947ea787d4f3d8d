// The baseline of search: MiniSearch alone. With its defaults it would spend most of its time on stop words.
import MiniSearch from 'minisearch'
import { stemmer } from 'stemmer'
import { queryWords } from '../../dist/node/spaces/search/query-words.js'
import { recordAt, timeQuestions } from './corpus.js'
import { obey } from './process.js'

const index = new MiniSearch({
  idField: 'key',
  fields: ['body'],
  processTerm: (term) => stemmer(term),
  searchOptions: { tokenize: (text) => queryWords(text).map(({ word }) => word) },
})

obey({
  fill({ records }) {
    for (let number = 0; number < records; number++) index.add(recordAt(number))
  },
  search: ({ asked }) => timeQuestions(asked, (question) => index.search(question).slice(0, 10)),
})
