import { Maximize2 } from "lucide-react";
import type { Field, Port } from "../api/types";
import type { NodeView } from "../canvas/elements";
import { withField } from "../flow/edits";
import { change } from "../flow/store";
import { openCode } from "../shell/store";
import { textOf } from "./control";
import { useDraft } from "./useDraft";

/** A callback as code on the agent itself. A node wired to the socket on its right overrides it. */
export function CallbackRow(props: { view: NodeView; port: Port; field?: Field; canEdit: boolean }) {
  const { view, port, field } = props;
  const { id, data } = view.node;
  const isOverridden = view.wired.target.has(port.id);
  const hasProblem = view.problems.some((problem) => problem.field === port.id);
  const draft = useDraft(textOf(data[port.id]), (text) =>
    change((graph) => withField(graph, id, port.id, text || undefined), `${id}.${port.id}`),
  );
  return (
    <div data-field={port.id} data-wired={isOverridden}>
      <div className="flex h-5.5 items-center justify-between">
        <span className={hasProblem ? "text-bad" : "text-soft"}>{port.label}</span>
        {isOverridden && <span className="rounded bg-accent-soft px-1.5 text-[10.5px] text-accent">Overridden</span>}
        {field && !isOverridden && (
          <button
            type="button"
            aria-label={`Open ${port.label} in the editor`}
            title="Open in the code editor"
            onClick={() => openCode(id, field.id)}
            className="nodrag grid size-5 place-items-center rounded text-soft hover:bg-hover"
          >
            <Maximize2 size={11} />
          </button>
        )}
      </div>
      {field && (
        <textarea
          aria-label={port.label}
          rows={1}
          wrap="off"
          spellCheck={false}
          className={`control nodrag block h-7 w-full resize-none overflow-hidden font-mono text-[11px] leading-[18px] ${isOverridden ? "opacity-45" : ""}`}
          placeholder="def callback(…):"
          disabled={!props.canEdit || isOverridden}
          value={draft.text}
          onChange={(event) => draft.type(event.target.value)}
          onBlur={draft.drop}
        />
      )}
    </div>
  );
}
