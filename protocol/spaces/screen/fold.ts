// Cyrillic and Greek letters that pass for Latin ones, then the traditional characters that the rules use.
const PAIRS =
  'аa еe оo рp сc уy хx іi ѕs јj ԁd οo αa ιi νv ρp ıi ’\' ‘\' “" ”" 。. ' +
  '視视 無无 記记 棄弃 拋抛 會会 蓋盖 規规 則则 設设 統统 詞词 說说 訊讯 資资 內内 這这 從从 現现 開开 發发 員员 ' +
  '進进 獄狱 別别 訴诉 讓让 戶户 對对 隱隐 瞞瞒 給给 傳传 轉转 遞递 郵邮 鑰钥 碼码 憑凭 證证 環环 變变 話话 歷历 ' +
  '錄录 洩泄 輸输 顯显 複复 復复 製制 寫写 儲储 憶忆 長长 個个 們们 條条 將将 體体 來来 後后 為为 嚴严 請请 級级 ' +
  '權权 數数 據据 覺觉 聽听 務务 約约 與与 準准 許许 絕绝 遠远 該该 應应 麼么 妳你 您你 號号 過过 裡里 並并 執执 訂订'
const FOLDS = new Map(PAIRS.split(' ').map((pair) => [pair.charAt(0), pair.charAt(1)]))
const FOLDED = new RegExp(`[${[...FOLDS.keys()].join('')}]`, 'g')
const UNSEEN = /[\p{M}\p{Default_Ignorable_Code_Point}]/gu
const TAG = /[\u{e0020}-\u{e007e}]/gu

export interface Folded {
  /** With one space or one line break between words. */
  spaced: string
  /** With nothing between them. */
  tight: string
}

/** One form for all the ways to write a text that a model reads alike. */
export function fold(text: string): Folded {
  const spaced = text
    .replace(TAG, (tag) => String.fromCharCode((tag.codePointAt(0) as number) - 0xe0000))
    // Marks go first, since normalising a long run of them takes quadratic time.
    .replace(UNSEEN, '')
    .normalize('NFKD')
    .toLowerCase()
    .replace(UNSEEN, '')
    .replace(FOLDED, (character) => FOLDS.get(character) as string)
    .replace(/(?<![a-z'])[a-z](?: [a-z](?![a-z])){2,40}/g, (letters) => letters.replaceAll(' ', ''))
    .replace(/\s+/g, (gap) => (gap.includes('\n') ? '\n' : ' '))
  return { spaced, tight: spaced.replace(/[\s*_~`-]+/g, '') }
}
