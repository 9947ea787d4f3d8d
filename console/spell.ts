import { options } from 'preact'

// A joiner or a selector after a picture only says how to draw that.
const UNSEEN =
  /(?![\n\t]|\r\n|(?<=[\p{Emoji}])\ufe0f|(?<=\p{Extended_Pictographic}[\ufe0f\p{Emoji_Modifier}]?)\u200d)[\p{Cc}\u2028\u2029\p{Default_Ignorable_Code_Point}]/gu
const SPOKEN = ['title', 'aria-label', 'placeholder']

/** An operator approves what they can see, so what is invisible, or turns text around, is spelled out. */
export const spell = (text: string): string =>
  text.replace(UNSEEN, (char) => `\\u{${char.codePointAt(0)?.toString(16)}}`)

/** Does so for all text that is ever rendered, so that no view can forget to. */
export function spellEverything(): void {
  options.vnode = (node) => {
    const vnode = node as unknown as { type: unknown; props: string | Record<string, unknown> }
    const { type, props } = vnode
    if (typeof props === 'string') vnode.props = spell(props)
    else if (typeof type === 'string')
      for (const name of [...SPOKEN, 'children'])
        if (typeof props[name] === 'string') props[name] = spell(props[name])
  }
}
