import { type ControlProps, placeholderOf, textOf } from "./control";
import { useDraft } from "./useDraft";

interface Props {
  label: string;
  value: unknown;
  placeholder: string;
  disabled: boolean;
  className?: string;
  onChange(value: number | undefined): void;
}

export function NumberInput({ label, value, placeholder, disabled, className = "w-full", onChange }: Props) {
  const read = (text: string) => Number(text.replace(",", "."));
  const draft = useDraft(textOf(value), (text) => {
    if (!text.trim()) onChange(undefined);
    else if (Number.isFinite(read(text))) onChange(read(text));
  });
  return (
    <input
      aria-label={label}
      aria-invalid={!Number.isFinite(read(draft.text))}
      inputMode="decimal"
      className={`control h-6.5 tabular-nums aria-invalid:border-bad aria-invalid:outline-bad ${className}`}
      placeholder={placeholder}
      disabled={disabled}
      value={draft.text}
      onChange={(event) => draft.type(event.target.value)}
      onBlur={draft.drop}
    />
  );
}

export function NumberBox({ field, value, disabled, onChange }: ControlProps) {
  return <NumberInput label={field.label} placeholder={placeholderOf(field)} {...{ value, disabled, onChange }} />;
}

export function Slider({ field, value, disabled, onChange }: ControlProps) {
  const [min, max] = [field.minimum ?? 0, field.maximum ?? 1];
  const number = value ?? field.default;
  return (
    <div className="flex w-full items-center gap-1.5">
      <input
        type="range"
        aria-label={field.label}
        className={`slider min-w-0 flex-1 ${number === null ? "text-line-strong" : "text-accent"}`}
        {...{ min, max, disabled }}
        step={field.takes.includes("int") ? 1 : (max - min) / 40}
        value={typeof number === "number" ? number : (min + max) / 2}
        onChange={(event) => onChange(event.target.valueAsNumber)}
      />
      <NumberInput
        label={`${field.label} as a number`}
        className="w-11 px-1! text-center"
        placeholder={placeholderOf(field) || "auto"}
        {...{ value, disabled, onChange }}
      />
    </div>
  );
}
