import { codeOf, messageOf } from '../../../../did/refusal.ts'

/** The first whose pattern is in the error's code or message. The driver gives many of its own errors no code. */
const CURES: [RegExp, string][] = [
  [/^28P01/, 'Correct the password in store.url, or in PGPASSWORD.'],
  [/client password must be/, 'The server wants a password. Give it in store.url, or in PGPASSWORD.'],
  [/^28000.*client certificate/, 'Add sslcert=FILE and sslkey=FILE to store.url.'],
  [
    /^28000.*(no encryption|SSL off)/,
    "Add sslmode=verify-full to store.url, or admit its user without TLS in the server's pg_hba.conf.",
  ],
  [/^28000/, "Correct the user in store.url, or admit it in the server's pg_hba.conf."],
  [/^3D000/, 'Make that database with createdb, or name another in store.url.'],
  [/^42501/, 'Let the user create a schema in that database, or make it the owner of this one.'],
  [
    /^(\w*SELF_SIGNED|UNABLE_TO_(GET_ISSUER|VERIFY))|needs sslrootcert/,
    "Name the certificate of the server's authority with sslrootcert=FILE in store.url. With sslmode=no-verify, the connection is encrypted but anyone may pose as the server.",
  ],
  [/^ERR_TLS_CERT_ALTNAME/, 'In store.url, call the server by a name that its certificate has.'],
  [/^CERT_(HAS_EXPIRED|NOT_YET_VALID)/, "Renew the server's certificate, or correct this machine's clock."],
  [/does not support SSL/, 'Turn on ssl at the server, or do without TLS by sslmode=disable in store.url.'],
  [/its ssl\w+ .* cannot be read/, 'Correct that path in store.url, or let this user read the file.'],
  [
    /^ERR_(OSSL|SSL_.*ALERT_(UNKNOWN_CA|\w*CERTIFICATE))/,
    'Give as sslcert a certificate that the server trusts, and as sslkey its key, in PEM with no passphrase.',
  ],
]

/** What to do about a store that cannot be opened. */
export function cureFor(error: unknown): string {
  const told = `${codeOf(error) ?? ''} ${messageOf(error)}`
  const [, cure] = CURES.find(([pattern]) => pattern.test(told)) ?? []
  return cure ?? 'Check that the server runs, and that store.url names it.'
}
