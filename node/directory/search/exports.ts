export { type AgentMatch, matchAgent, type OfferMatch } from './match.ts'
