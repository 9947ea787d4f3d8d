export { type AgentMatch, matchAgent, type OfferMatch } from './match.ts'
export { wantedBy } from './words.ts'
