import type { ComponentChildren as Children, VNode } from 'preact'
import { useContext, useId } from 'preact/hooks'
import { Names } from './values.tsx'

export function Field({
  label,
  help,
  isWide,
  children,
}: {
  label: string
  help?: string | undefined
  isWide?: boolean
  children: Children
}): VNode {
  return (
    <label class={isWide ? 'field wide' : 'field'}>
      <span>{label}</span>
      {children}
      {help && <small>{help}</small>}
    </label>
  )
}

interface TextProps {
  label: string
  name: string
  value?: string | undefined
  placeholder?: string
  isRequired?: boolean
  isWide?: boolean
  choices?: string[]
}

export function TextField({
  label,
  name,
  value,
  placeholder,
  isRequired,
  isWide,
  choices,
}: TextProps): VNode {
  const list = useId()
  return (
    <Field label={label} isWide={isWide}>
      <input
        key={value}
        name={name}
        defaultValue={value}
        placeholder={placeholder}
        required={isRequired}
        list={choices && list}
        autocomplete="off"
      />
      {choices && (
        <datalist id={list}>
          {choices.map((one) => (
            <option key={one} value={one} />
          ))}
        </datalist>
      )}
    </Field>
  )
}

/** It suggests the saved peers. */
export function PeerField(props: Partial<TextProps>): VNode {
  const choices = [...useContext(Names).values()].filter((name) => name !== 'this node')
  return (
    <TextField
      label="Peer"
      name="peer"
      placeholder="A name, URL or DID"
      isRequired
      choices={choices}
      {...props}
    />
  )
}

interface ChoiceProps {
  label: string
  name?: string
  value?: string | undefined
  of: Iterable<readonly [value: string, label: string]>
  onChange?: (value: string) => void
}

export function Choice({ label, name, value = '', of, onChange }: ChoiceProps): VNode {
  return (
    <Field label={label}>
      <select
        name={name}
        value={onChange && value}
        onChange={({ currentTarget }) => onChange?.(currentTarget.value)}
      >
        {[...of].map(([one, text]) => (
          <option key={one} value={one}>
            {text}
          </option>
        ))}
      </select>
    </Field>
  )
}

export function Checks({
  label,
  name,
  of,
  checked,
}: {
  label: string
  name: string
  of: readonly string[]
  checked: readonly string[]
}): VNode {
  return (
    <fieldset class="checks">
      <legend>{label}</legend>
      {of.map((one) => (
        <label key={one}>
          <input type="checkbox" name={name} value={one} defaultChecked={checked.includes(one)} />
          {one}
        </label>
      ))}
    </fieldset>
  )
}
