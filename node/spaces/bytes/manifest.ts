import { type Manifest, OCTETS, toWireDigest } from '../../../protocol/attachment.ts'
import type { BlobInfo } from '../../core/blobs.ts'

/** An artifact as an attachment. It has no address, since a slot or a ticket gives that. */
export function manifestOf(id: string, { digest, size }: BlobInfo): Manifest {
  return {
    attachment_id: id,
    mime_type: OCTETS,
    size: String(size),
    digest: toWireDigest(digest),
    access_info: { object_uri: 'none' },
    encryption_info: { mode: 'none' },
  }
}
