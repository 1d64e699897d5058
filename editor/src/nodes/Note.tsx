import type { NodeView } from "../canvas/elements";
import { useDraft } from "../fields/useDraft";
import { withField } from "../flow/edits";
import { change, isEditable, useFlow } from "../flow/store";

export function Note({ view: { node } }: { view: NodeView }) {
  const canEdit = useFlow(isEditable);
  const draft = useDraft(String(node.data.text ?? ""), (text) =>
    change((graph) => withField(graph, node.id, "text", text || undefined), `${node.id}.text`),
  );
  return (
    <div className="flex h-full flex-col px-3 pb-2">
      <div className="py-1.5 font-medium text-[11px] text-warn">{node.label ?? "Note"}</div>
      <textarea
        aria-label="Note"
        className="nodrag flex-1 resize-none text-[13px] leading-[18px] outline-none"
        placeholder="Write a remark…"
        readOnly={!canEdit}
        value={draft.text}
        onChange={(event) => draft.type(event.target.value)}
        onBlur={draft.drop}
      />
    </div>
  );
}
