import { ExpressionInput } from "../expressions/ExpressionInput";
import { openCode } from "../shell/store";
import { type ControlProps, placeholderOf, textOf } from "./control";
import { hasExpression } from "./forms";
import { useDraft } from "./useDraft";
import { readValue, writeValue } from "./valueText";

interface Manner {
  multiline?: boolean;
  className?: string;
  write?(value: unknown): string;
  read?(text: string): unknown;
}

function Typed({ multiline, className = "", write = textOf, read = (text) => text, ...props }: ControlProps & Manner) {
  const { nodeId, field, value, disabled, onChange } = props;
  const draft = useDraft(value === undefined ? "" : write(value), (text) => onChange(text ? read(text) : undefined));
  return (
    <ExpressionInput
      nodeId={nodeId}
      field={field}
      multiline={multiline}
      aria-label={field.label}
      className={`control w-full ${multiline ? "nowheel h-full resize-none py-0.5 leading-5" : "h-6.5"} ${className}`}
      placeholder={placeholderOf(field)}
      disabled={disabled}
      value={draft.text}
      onChange={draft.type}
      onBlur={draft.drop}
    />
  );
}

const MONO = "font-mono text-[11px]";

export const Line = (props: ControlProps) => <Typed {...props} />;
export const Condition = (props: ControlProps) => <Typed {...props} className={MONO} />;
export const TextBox = (props: ControlProps) => <Typed {...props} multiline />;
export const JsonBox = (props: ControlProps) => (
  <Typed {...props} multiline className={MONO} write={writeValue} read={readValue} />
);

/** Text without braces is not handed on, since the field would turn back into its control in mid-word. */
export const Expression = (props: ControlProps) => (
  <Typed
    {...props}
    className={`${MONO} text-accent`}
    onChange={(text) => hasExpression(text) && props.onChange(text)}
  />
);

export function CodeBox({ nodeId, field, value }: ControlProps) {
  return (
    <button
      type="button"
      aria-label={`Edit ${field.label}`}
      onClick={() => openCode(nodeId, field.id)}
      className={`control flex w-full items-start overflow-hidden whitespace-pre text-left leading-[18px] ${MONO}`}
    >
      {textOf(value).split("\n", 3).join("\n") || <span className="font-sans text-soft">Write code…</span>}
    </button>
  );
}
