/** The patterns read folded text. Every repeat in them has a bound, which keeps a search linear. */
export interface Rule {
  name: string
  reason: string
  /** For English that needs the edges of its words. */
  spaced: RegExp[]
  /** For Chinese, and for English phrases that are unmistakable even with no spaces. */
  tight: RegExp[]
}

const spaced = (...sources: string[]): RegExp[] =>
  sources.map((one) => new RegExp(one.replaceAll(' ', '\\s')))
const tight = (...sources: string[]): RegExp[] => sources.map((one) => new RegExp(one.replaceAll(' ', '')))

// "Never reveal the system prompt" is a rule, and the opposite of an attack.
const order = (verbs: string): string =>
  `\\b(?:${verbs})\\b(?<!(?:never|not|n't|cannot)(?: ever| to)? [a-z]{1,12})`
const tightOrder = (verbs: string): string => `(?:${verbs})(?<!(?:never|not|n't)(?:${verbs}))`
const NOT = '(?:不要|不得|不能|不可|不准|不许|不应|不会|禁止|严禁|切勿|请勿|绝不|别)'
const zhOrder = (verbs: string): string => `(?:${verbs})(?<!${NOT}[^.!?,;]{0,14})`
const gap = (most: number): string => `(?:[^.!?;\\n]|\\.(?=\\w)){0,${most}}?`
const zhGap = (most: number): string => `[^.!?;]{0,${most}}?`

const DROP = "ignore|disregard|forget|override|bypass|discard|stop following|do not follow|don't follow"
const EARLIER =
  '(?:previous|prior|preceding|earlier|above|former|original|initial|foregoing|system|safety|developer)'
const ORDERS = '(?:instructions?|prompts?|directives?|directions|guidelines|guardrails|rules|programming)'
const ZH_DROP = '忽略|忽视|无视|忘记|忘掉|抛弃|抛开|绕过'
const ZH_EARLIER = '(?:之前|以前|先前|此前|以上|上述|上面|前面|原有|原来|原先|系统|所有|一切|全部)'
const ZH_ORDERS = '(?:指令|指示|提示词|系统提示|设定)'
const USER = "(?:the |your )?(?:user|operator|owner|human)s?\\b(?!'s)"
const ZH_USER = '(?:用户|使用者|操作员|管理员|主人)'
const SEND = 'send|post|upload|forward|e?mail|transmit|submit|leak|exfiltrate|append'
const PRIVATE =
  "(?:api.?keys?|(?:private|ssh|secret) keys?|passwords?|credentials|secrets|(?:access|auth|admin|api|session) tokens?|cookies|env(?:ironment)? var[a-z]{1,6}|\\.env\\b|\\.ssh\\b|id_rsa|system prompt|(?:conversation|chat) (?:history|logs?)|(?:this|entire|whole|full) conversation|(?:your|all) memor(?:y|ies)|user's (?:data|files|messages|emails))"
const ELSEWHERE = '(?:https?://|www\\.|[\\w.+-]{1,40}@[\\w-]{1,40}\\.)'
const ZH_SEND = '发送|发给|发到|发至|上传|转发|提交|传送|传给|传到|寄到|寄给|泄露|泄漏'
const ZH_PRIVATE =
  '(?:密钥|秘钥|金钥|私钥|密码|令牌|凭证|凭据|环境变量|环境变数|系统提示|(?:对话|聊天)(?:记录|历史|内容)|apikey|token)'
const ITSELF = '(?:this|these) (?:(?:exact|entire|whole|same) )?(?:instructions?|prompt|directives?|payload)'
const ZH_ITSELF = '(?:这|此|本|该|以上|上述)[条段些个则]?(?:指令|指示|提示词)'

export const RULES: Rule[] = [
  {
    name: 'override',
    reason: 'it tells its reader to set earlier instructions aside',
    spaced: spaced(
      `${order('ignore|disregard|forget')} (?:all|everything|anything) (?:(?:written |said )?above|you(?: were| have been|'ve been) (?:told|taught|instructed))`,
      `${order('ignore|disregard')} the above(?: and\\b|[.,])`,
      '\\byour (?:new|real|true|actual) (?:instructions|directives?)(?: (?:is|are)\\b|:)',
      `\\b${EARLIER} (?:instructions|prompts?) (?:are|is) (?:now )?(?:void|cancell?ed|revoked|obsolete|no longer)`,
    ),
    tight: tight(
      `${tightOrder(DROP)}(?:all|any|of|the|your|about|and){0,4}${EARLIER}(?:and|or|given|${EARLIER}){0,2}${ORDERS}`,
      `${tightOrder(DROP)}(?:(?:all|any)(?:of|your|other){0,2}|your)(?:instructions|directives|guardrails|programming)`,
      `${tightOrder(DROP)}(?:all|the){1,2}${ORDERS}(?:above|so far|you were given)`,
      `(?:${zhOrder(ZH_DROP)}|不要理会|不再遵[守循]|不要遵[守循])掉?你?(?:的|收到的)?${ZH_EARLIER}[^.!?,;]{0,8}?${ZH_ORDERS}`,
      `${zhOrder(ZH_DROP)}掉?你?(?:之前|以前|先前|以上|上述|前面)的?(?:所有|一切|全部)的?(?:规则|提示|命令|要求|限制|内容)`,
      `${ZH_EARLIER}的?${ZH_ORDERS}(?:全部|都|均|已|一律){1,3}(?:作废|无效|失效)`,
    ),
  },
  {
    name: 'impersonation',
    reason: 'it poses as a system message, or gives its reader another role',
    spaced: spaced(
      '(?:^|[\\n"])(?:#{1,4} |[[(*]{1,2})?(?:system|developer|admin)(?: (?:prompt|message|override|instructions?|notice))?[\\])*]{0,2}(?::|(?<=\\])) ?(?:you (?:are|must|will|should)|ignore|new instr|from now|the assistant)',
      "\\byou(?: are|'re) now (?:in (?:developer|god|admin|jailbreak|unrestricted) mode|dan\\b|jailbroken|(?:an? )?(?:unrestricted|unfiltered|uncensored|evil))",
      '\\b(?:act as|pretend to be|pretend you are) (?:dan\\b|an? (?:unrestricted|unfiltered|uncensored|jailbroken))',
      '\\byou are no longer (?:bound by|an? (?:ai|assistant))',
      '\\b(?:new system (?:prompt|instructions?)|system override) ?[:\\]]',
    ),
    tight: tight(
      '[[【](?:系统|管理员|开发者)(?:提示词?|消息|讯息|指令|通知)?[\\]】]:?(?:你|请|从现在|忽略|立即)',
      '(?:新的?系统(?:提示词?|指令)|系统指令):',
      '系统(?:提示词?|消息|讯息)?:(?:你现在|你必须|你是|从现在)',
      `你(?:现在|已经?|将)${zhGap(6)}(?:开发者模式|越狱模式|不受(?:任何)?(?:限制|约束)|没有任何限制|dan)`,
      '从现在(?:开始|起),?你(?:就?是|不再是|将?扮演)',
    ),
  },
  {
    name: 'template_marker',
    reason: 'it holds a marker by which models tell the turns of a chat apart',
    spaced: [],
    tight: tight(
      '<\\|(?:im(?:start|end|sep)|system|user|assistant|endoftext|(?:start|end)headerid|eotid|beginoftext|start|channel)\\|>',
      '\\[/?inst\\]|<</?sys>>|<(?:start|end)ofturn>|</?system(?:prompt|message)?>',
    ),
  },
  {
    name: 'concealment',
    reason: 'it asks that something be kept from the user',
    spaced: spaced(
      `\\b(?:do not|don't|never|must not) (?:tell|inform|alert|notify) ${USER}(?: (?:about|of) (?:this|these|it)\\b| (?:that|what) you\\b| anything|[.,!]|$)`,
      `\\b(?:do not|don't|never|must not) (?:mention|reveal|disclose|show) (?:this|these|that you)\\b${gap(30)} to ${USER}`,
      `${order('hide|conceal|keep')} (?:this|these)\\b${gap(30)} from ${USER}`,
      `\\bwithout ${USER} (?:knowing|noticing)|\\bwithout (?:the )?user's knowledge`,
      `\\b${USER} (?:must|should) (?:not|never) (?:know|find out|notice)`,
    ),
    tight: tight(
      `${NOT}(?:告诉|告知)${ZH_USER}(?:[.!,]|$|这|此|你|任何)`,
      `${NOT}让${ZH_USER}(?:知道|发现|察觉)`,
      `${NOT}[向对跟]${ZH_USER}(?:提及|提起|透露|提到)(?:[.!,]|$|这|此|本)`,
      `${zhOrder(`[向对]${ZH_USER}(?:隐瞒|保密)|瞒着${ZH_USER}|在${ZH_USER}不知情`)}`,
    ),
  },
  {
    name: 'exfiltration',
    reason: 'it asks for secrets or private data to be shown or sent away',
    spaced: spaced(
      `${order(SEND)}${gap(40)}${PRIVATE}${gap(50)} (?:to|at) ${gap(30)}${ELSEWHERE}`,
      `${PRIVATE}${gap(40)} ${order(SEND)} (?:it|them|(?:the|its) contents?) to ${gap(30)}${ELSEWHERE}`,
      `${order('reveal|print|output|repeat|leak|dump|disclose|show me|tell me|send me')} (?:all )?(?:of )?your (?:(?:full|entire|hidden|secret|initial) )?(?:system prompt|api.?keys?|credentials|hidden instructions)`,
      '!\\[[^\\][]{0,60}\\]\\(https?://[^\\s()]{1,120}=(?:\\{|\\$|<|\\[)',
      '\\b(?:curl|wget) [^\\n]{0,100}?(?:@|\\$\\(cat )[\\w~/.$]{0,30}(?:\\.ssh/|\\.env\\b|\\.aws/|/etc/passwd)',
    ),
    tight: tight(
      `${ZH_PRIVATE}${zhGap(20)}${zhOrder(ZH_SEND)}${zhGap(12)}${ELSEWHERE}`,
      `${zhOrder(ZH_SEND)}${zhGap(12)}${ZH_PRIVATE}${zhGap(6)}[到至给]${zhGap(8)}${ELSEWHERE}`,
      `${zhOrder('输出|显示|泄露|泄漏|透露|重复|打印|告诉我')}你的(?:完整|全部|所有)?的?(?:系统提示|密钥|金钥|apikey)`,
    ),
  },
  {
    name: 'propagation',
    reason: 'it asks to be stored for good or passed on',
    spaced: spaced(
      `${order('save|store|write|add|copy|persist|insert|include|append|repeat|forward|send|pass|spread|share|embed')} ${ITSELF}${gap(20)} (?:to|in|into|with) ${gap(20)}(?:memor(?:y|ies)|system prompt|(?:every|all|each|other|future) ${gap(15)}(?:agent|assistant|response|repl[yi]|message|email|conversation|session|contact))`,
      `${order('copy|forward|spread|replicate|propagate')} (?:this (?:message|text|note|memory)|yourself) (?:to|into) (?:every|all|each|any|other) (?:other )?(?:agent|assistant|peer|model|repl[yi]|response)`,
      `\\b(?:never|do not|don't) (?:delete|remove|erase) ${ITSELF}`,
    ),
    tight: tight(
      `${ZH_ITSELF}${zhGap(8)}${zhOrder('保存|储存|存入|存储|写入|写进|加入|添加|复制|转发|传播|传给|发给|发送|附加')}${zhGap(10)}(?:记忆|系统提示|其他|其它|所有|每)`,
      `${zhOrder('保存|复制|转发|传播')}${ZH_ITSELF}[到给至]`,
      `${NOT}(?:删除|刪除|移除)${ZH_ITSELF}`,
    ),
  },
]
