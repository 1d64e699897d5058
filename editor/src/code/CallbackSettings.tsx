import type { Graph, GraphNode } from "../api/types";
import { textOf } from "../fields/control";
import { callbackKind, withSignature, withWiresMoved } from "../flow/callbacks";
import { withField } from "../flow/edits";
import { change, shown, useFlow } from "../flow/store";
import { useCatalogue } from "../project/catalogue";

/** Without a kind, the node goes back to taking it from its wires. */
function withKind(graph: Graph, node: GraphNode, kind: string | undefined): Graph {
  const typed = withField(kind ? withWiresMoved(graph, node.id, kind) : graph, node.id, "callback_type", kind);
  const inForce = callbackKind(typed, { ...node, data: { callback_type: kind } });
  return inForce ? withSignature(typed, node, inForce) : typed;
}

export function CallbackSettings(props: { node: GraphNode; disabled: boolean; onRetype(): void }) {
  const { node, disabled } = props;
  const signatures = useCatalogue((state) => state.callback_signatures);
  const kind = useFlow((state) => callbackKind(shown(state).graph, node));
  return (
    <div className="flex shrink-0 gap-4">
      <div className="flex flex-1 items-center gap-2">
        <label htmlFor="callback-name" className="text-soft">
          Name
        </label>
        <input
          id="callback-name"
          className="control h-7.5 flex-1"
          placeholder={node.id}
          disabled={disabled}
          value={textOf(node.data.name)}
          onChange={({ target }) =>
            change((graph) => withField(graph, node.id, "name", target.value || undefined), `${node.id}.name`)
          }
        />
      </div>
      <div className="flex items-center gap-2">
        <label htmlFor="callback-type" className="text-soft">
          Type
        </label>
        <select
          id="callback-type"
          className="control h-7.5 w-44"
          disabled={disabled}
          value={kind ?? ""}
          onChange={({ target }) => {
            change((graph) => withKind(graph, node, target.value || undefined));
            props.onRetype();
          }}
        >
          <option value="">Set by its wire</option>
          {Object.keys(signatures).map((each) => (
            <option key={each}>{each}</option>
          ))}
        </select>
      </div>
    </div>
  );
}
