import type { VNode } from 'preact'

const THEMES = { system: '◐ Auto', light: '○ Light', dark: '● Dark' }
const chosen = (): string => localStorage.getItem('theme') ?? 'system'

export function applyTheme(): void {
  document.documentElement.dataset.theme = chosen()
}

export function ThemeChoice(): VNode {
  const choose = (theme: string): void => {
    localStorage.setItem('theme', theme)
    applyTheme()
  }
  return (
    <select aria-label="Theme" value={chosen()} onChange={({ currentTarget }) => choose(currentTarget.value)}>
      {Object.entries(THEMES).map(([theme, label]) => (
        <option key={theme} value={theme}>
          {label}
        </option>
      ))}
    </select>
  )
}
