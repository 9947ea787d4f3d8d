import { z } from 'zod'
import type { JsonObject } from '../../../did/json.ts'
import { CONTENT_TYPES } from '../../../protocol/direct.ts'
import { SECURITY_PROFILE } from '../../../protocol/envelope.ts'
import { CORE_PROFILE } from '../../../protocol/negotiation.ts'
import { defineMethod } from '../../core/gate/method.ts'
import type { Identity } from '../identity.ts'

function capabilities({ core: { self, gate, settings } }: Identity): JsonObject {
  return {
    service_did: self.did,
    supported_profiles: gate.profiles,
    supported_security_profiles: [SECURITY_PROFILE],
    supported_content_types: [...CONTENT_TYPES],
    limits: {
      max_request_bytes: String(settings.limits.envelope),
      max_json_depth: String(settings.limits.depth),
    },
  }
}

export const getCapabilities = defineMethod({
  name: 'anp.get_capabilities',
  profile: CORE_PROFILE,
  input: z.object({}),
  changesState: false,
  anonymous: capabilities,
  handle: (_call, _work, identity: Identity) => capabilities(identity),
})
