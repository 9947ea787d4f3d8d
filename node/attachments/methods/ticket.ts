import type { JsonObject } from '../../../did/json.ts'
import { timestamp } from '../../../did/time.ts'
import { ATTACHMENT_PROFILE, attachmentFault, TicketBody } from '../../../protocol/attachment.ts'
import { defineMethod } from '../../core/gate/method.ts'
import { TRANSFER_PATH } from '../../core/transfer.ts'
import { type Files, refuseBlocked, uriOf } from '../files.ts'
import type { Pass } from '../passes.ts'

export function ticketFor(
  files: Files,
  pass: Pick<Pass, 'id' | 'peer' | 'lender' | 'claim'>,
  isOneTime?: boolean,
): JsonObject {
  const { token, untilMs } = files.passes.issue({ ...pass, use: 'get' }, isOneTime)
  return {
    download_ticket_b64u: token,
    expires_at: timestamp(untilMs),
    x_object_uri: uriOf(files.core, pass.id),
  }
}

export const getDownloadTicket = defineMethod({
  name: 'attachment.get_download_ticket',
  profile: ATTACHMENT_PROFILE,
  isForService: true,
  input: TicketBody,
  changesState: false,
  async handle({ caller, input }, work, files: Files): Promise<JsonObject> {
    const { core, book, shelf } = files
    const { one_time: isOneTime, ...binding } = input
    const { attachment_id: id, message_id: messageId } = binding
    const peer = caller.did
    refuseBlocked(files, peer)
    if (binding.requester_did !== peer || !core.lineage.leadsTo(binding.message_target_did, peer))
      throw attachmentFault(
        'unauthorized_requester',
        'requester_did and message_target_did must be the caller',
      )
    const row = await book.find(id, work)
    const share = row?.shares?.find(
      (one) => one.messageId === messageId && core.lineage.leadsTo(one.peer, peer),
    )
    // The same for a file that is another's and one that never was.
    if (row === undefined || share === undefined || !binding.object_uri.endsWith(TRANSFER_PATH + id))
      throw attachmentFault('grant_not_found', 'no such file was sent to the caller, or it is no longer kept')
    if ((await shelf.lengthOf(id)) !== row.size)
      throw attachmentFault('object_unavailable', 'the sender has lost the file')
    // Once, since the log is for ever and tickets are free.
    if (share.isAsked === undefined) {
      share.isAsked = true
      book.put(work, id, row)
      work.audit('attachment.sent', { attachment: id, peer, size: row.size })
    }
    return { ...ticketFor(files, { id, peer }, isOneTime), ticket_binding: binding }
  },
})
