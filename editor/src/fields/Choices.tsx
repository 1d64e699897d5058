import { Switch } from "radix-ui";
import { useId } from "react";
import { useModels } from "../project/models";
import { type ControlProps, textOf } from "./control";
import { useDraft } from "./useDraft";

export function Toggle({ field, value, disabled, onChange }: ControlProps) {
  return (
    <Switch.Root
      aria-label={field.label}
      checked={(value ?? field.default) === true}
      disabled={disabled}
      onCheckedChange={onChange}
      className="h-4.5 w-8 rounded-full bg-line-strong px-0.5 data-[state=checked]:bg-accent"
    >
      <Switch.Thumb className="block size-3.5 rounded-full bg-panel transition-transform data-[state=checked]:translate-x-3.5" />
    </Switch.Root>
  );
}

export function Choice({ field, value, disabled, onChange }: ControlProps) {
  const chosen = value ?? field.default;
  const known = field.options ?? [];
  const options = chosen === null || known.includes(chosen) ? known : [...known, chosen];
  return (
    <select
      aria-label={field.label}
      className="control h-6.5 w-full py-0!"
      disabled={disabled}
      value={textOf(chosen)}
      onChange={(event) => onChange(options.find((option) => textOf(option) === event.target.value))}
    >
      {field.default === null && <option value="">Not set</option>}
      {options.map((option) => (
        <option key={textOf(option)}>{textOf(option)}</option>
      ))}
    </select>
  );
}

/** A list of the models that the connected providers have, which also takes any name. */
export function ModelChoice({ field, value, disabled, onChange }: ControlProps) {
  const { models, defaultModel, load } = useModels();
  const list = useId();
  const draft = useDraft(textOf(value), (text) => onChange(text.trim() || undefined));
  return (
    <>
      <input
        aria-label={field.label}
        list={list}
        className="control h-6.5 w-full"
        placeholder={defaultModel ?? "provider:name"}
        title={value === undefined && defaultModel ? `The project's default: ${defaultModel}` : textOf(value)}
        spellCheck={false}
        disabled={disabled}
        value={draft.text}
        onFocus={load}
        onChange={(event) => draft.type(event.target.value)}
        onBlur={draft.drop}
      />
      <datalist id={list}>
        {models.map((model) => (
          <option key={model} value={model} />
        ))}
      </datalist>
    </>
  );
}
