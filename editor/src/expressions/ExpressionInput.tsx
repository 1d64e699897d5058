import type { Field } from "../api/types";

interface Props {
  nodeId: string;
  field: Field;
  multiline?: boolean;
  "aria-label": string;
  className: string;
  placeholder?: string;
  disabled: boolean;
  value: string;
  onChange(text: string): void;
  onBlur(): void;
}

export function ExpressionInput({ nodeId, field, multiline, onChange, ...rest }: Props) {
  const Box = multiline ? "textarea" : "input";
  return <Box {...rest} spellCheck={false} onChange={(event) => onChange(event.target.value)} />;
}
