import { isPlaceholder, isReference, looksRandom } from './entropy.ts'

export interface Format {
  kind: string
  /** Every repeat in it has a bound, which keeps a search linear. */
  pattern: RegExp
  /** Judges the pattern's first group, or else all that it matched. */
  isReal: (text: string) => boolean
}

const isFilledIn = (text: string): boolean => !isPlaceholder(text)
// For prefixes that also begin ordinary names, such as "sk-learn-…".
const isDrawn = (text: string): boolean => looksRandom(text.replace(/^.{0,16}[_-](?=.{20})/, ''))

function token(kind: string, { source }: RegExp, isReal = isFilledIn): Format {
  return { kind, pattern: new RegExp(`(?<![A-Za-z0-9_-])(?:${source})`, 'g'), isReal }
}

const NAME =
  /(?:pass(?:word|wd|phrase)|secret|(?<!(?:page|next|continuation|cursor|sync|csrf|max|public)[ _-]?)token|(?:api|access|secret|private|signing|encryption|master|account|auth|app|license)[ _-]?key(?:[_-]base)?|密码|密碼|口令|密钥|密鑰|秘钥|秘鑰|金鑰|私钥|私鑰|令牌|權杖)/
    .source

/** Matches the name of a member that is meant for a secret. */
export const SECRET_NAME = new RegExp(`${NAME}$`, 'i')
export const ASSIGNED = 'a random-looking value under a name such as "password" or "token"'

export const FORMATS: Format[] = [
  {
    kind: 'a private key',
    pattern:
      /-----BEGIN [A-Z\d ]{0,30}PRIVATE KEY(?: BLOCK)?-----\s{0,80}(?:[A-Z][\w-]{1,20}: [^\n]{1,100}\s{1,80}){0,4}([A-Za-z\d+/]{40})/g,
    isReal: isFilledIn,
  },
  token('a private key', /AGE-SECRET-KEY-1[A-Z\d]{58}|PuTTY-User-Key-File-\d: [a-z]{3}/),
  token(
    'an anp-node token',
    /anp_(?:admin|agent|attempt)_[\w.-]{24,200}/,
    (text) => isFilledIn(text) && /\d/.test(text),
  ),
  token('a webhook signing secret', /whsec_[A-Za-z\d+/]{24,100}/),
  token('an AWS access key id', /(?:AKIA|ASIA|ABIA|ACCA)[A-Z2-7]{16}(?![A-Za-z\d])/),
  token('a GitHub token', /gh[pousr]_[A-Za-z\d]{36}|github_pat_\w{60}/),
  token('a GitLab token', /gl(?:pat|dt|rt|ptt)-[\w-]{20}/),
  token('a Slack token', /(?:xox[abeprs]|xapp)-\d{1,15}-[A-Za-z\d-]{16,100}/),
  token('a Slack webhook URL', /hooks\.slack\.com\/services\/T\w{8,12}\/B\w{8,12}\/\w{24}/),
  token('a Discord webhook URL', /discord(?:app)?\.com\/api\/webhooks\/\d{17,20}\/[\w-]{60}/),
  token('a Telegram bot token', /(?:bot)?\d{8,10}:AA[\w-]{33}(?![\w-])/),
  token('a Stripe secret key', /[sr]k_(?:live|test)_[A-Za-z\d]{24}/),
  token('an Anthropic API key', /sk-ant-[a-z]{3,8}\d\d-[\w-]{40}/),
  token('an API key of OpenAI or a like service', /sk-[\w-]{32,100}/, isDrawn),
  token('a Google API key', /AIza[\w-]{35}(?![\w-])/),
  token('a Google OAuth secret', /GOCSPX-[\w-]{28}|ya29\.[\w-]{40}/),
  token('a Hugging Face token', /hf_[A-Za-z]{34}(?![A-Za-z\d])/),
  token('a Groq API key', /gsk_[A-Za-z\d]{52}/),
  token('an xAI API key', /xai-[A-Za-z\d]{80}/),
  token('an npm token', /npm_[A-Za-z\d]{36}/),
  token('a PyPI token', /pypi-AgE[\w-]{50}/),
  token('a Docker Hub token', /dckr_pat_[\w-]{27}/),
  token('a SendGrid API key', /SG\.[\w-]{22}\.[\w-]{43}/),
  token('a DigitalOcean token', /do[opr]_v1_[\da-f]{64}/),
  token('a Shopify token', /shp(?:at|ca|pa|ss)_[\da-f]{32}/),
  token('a Vault token', /hv[sb]\.[\w-]{24,100}/, isDrawn),
  token('an Alibaba Cloud access key id', /LTAI[A-Za-z\d]{12,20}(?![A-Za-z\d])/),
  token('a Tencent Cloud secret id', /AKID[A-Za-z\d]{32}(?![A-Za-z\d])/),
  {
    kind: 'a URL with a password',
    pattern: /:\/\/(?<=[a-z\d]:\/\/)[^\s:/?#@"]{0,100}:([^\s/?#@"]{3,200})@[\w[]/gi,
    isReal: (password) => !isReference(password),
  },
  {
    kind: 'a bearer token',
    pattern: /\bbearer {1,4}([\w.~+/-]{16,200})/gi,
    // After "Bearer", even a JWT or a UUID is a secret.
    isReal: (value) => looksRandom(`-${value}`),
  },
  {
    kind: 'a password in an Authorization header',
    pattern: /authorization["']?\s{0,4}[:=]\s{0,4}["']?basic {1,4}([A-Za-z\d+/]{16,200})/gi,
    isReal: (value) => looksRandom(`-${value}`),
  },
  {
    kind: ASSIGNED,
    pattern: new RegExp(
      `${NAME}["'\`*]{0,2}(?:\\s{0,8}(?:=>|:=|[:=：＝]|[是为為][:：]?)| is:? )\\s{0,8}["'\`“「]?([!#-&*+\\--:=?-Z^_a-z~]{12,200})(?![\\w(])`,
      'gi',
    ),
    isReal: looksRandom,
  },
]
