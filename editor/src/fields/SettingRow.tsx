import type { GraphNode } from "../api/types";
import { withNode } from "../flow/edits";
import { change } from "../flow/store";
import { NumberInput } from "./Numbers";

const SETTINGS = {
  retries: { label: "Retries", help: "How often a failure is tried again, with growing pauses.", placeholder: "0" },
  timeout: { label: "Timeout", help: "Seconds for each attempt.", placeholder: "seconds" },
};

/** What every node has beside its fields. */
export function SettingRow(props: { node: GraphNode; setting: keyof typeof SETTINGS; canEdit: boolean }) {
  const { node, setting } = props;
  const { label, help, placeholder } = SETTINGS[setting];
  const set = (number = 0) => {
    const value = setting === "retries" ? Math.max(0, Math.round(number)) : number > 0 ? number : null;
    change((graph) => withNode(graph, node.id, (old) => ({ ...old, [setting]: value })), `${node.id} ${setting}`);
  };
  return (
    <div className="flex h-full items-center gap-1">
      <span className="w-22 shrink-0 text-soft" title={help}>
        {label}
      </span>
      <NumberInput
        {...{ label, placeholder }}
        className="nodrag w-full"
        value={node[setting] || undefined}
        disabled={!props.canEdit}
        onChange={set}
      />
    </div>
  );
}
