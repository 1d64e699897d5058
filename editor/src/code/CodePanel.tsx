import { CircleAlert, TriangleAlert } from "lucide-react";
import { useEffect, useMemo } from "react";
import type { Field, GraphNode, Problem } from "../api/types";
import { textOf } from "../fields/control";
import { useDraft } from "../fields/useDraft";
import { callbackKind, kindOfPort, withSignature } from "../flow/callbacks";
import { withField } from "../flow/edits";
import { nodeAt } from "../flow/ports";
import { change, isEditable, shown, useFlow } from "../flow/store";
import { isError } from "../problems/isError";
import { nodeType, useCatalogue } from "../project/catalogue";
import { useShell } from "../shell/store";
import { Dialog } from "../ui/Dialog";
import { CallbackSettings } from "./CallbackSettings";
import { CodeEditor } from "./CodeEditor";

const close = () => useShell.setState({ code: null });

export function CodePanel() {
  const open = useShell((state) => state.code);
  const node = useFlow((state) => (open ? nodeAt(shown(state), open.node) : undefined));
  const field = node && nodeType(node.type)?.fields.find(({ id }) => id === open?.field);
  const isGone = open !== null && !field;
  useEffect(() => {
    if (isGone) close();
  }, [isGone]);
  if (!node || !field) return null;
  return (
    <Dialog
      title={field.id === "code" ? node.id : `${node.id}: ${field.label}`}
      onClose={close}
      className="h-160 w-240"
    >
      <FieldEditor key={`${node.id}.${field.id}`} node={node} field={field} />
    </Dialog>
  );
}

function FieldEditor({ node, field }: { node: GraphNode; field: Field }) {
  const canEdit = useFlow((state) => isEditable(state));
  const all = useFlow((state) => shown(state).analysis.problems);
  const isCallback = node.type === "callback";
  const problems = useMemo(
    () =>
      all.filter(
        (each) => each.node === node.id && (each.field === field.id || (isCallback && !each.edge && isError(each))),
      ),
    [all, node.id, field.id, isCallback],
  );
  // An agent's own callback only shows its signature: the file gets nothing until that is edited.
  const signature = useCatalogue((state) => state.callback_signatures[kindOfPort(field.id) ?? ""]);
  const draft = useDraft(textOf(node.data[field.id]) || (signature ?? ""), (text) =>
    change(
      (graph) => withField(graph, node.id, field.id, text && text !== signature ? text : undefined),
      `${node.id}.${field.id}`,
    ),
  );
  useEffect(() => fillEmptyCallback(node.id), [node.id]);
  return (
    <div className="flex h-full flex-col gap-3">
      {isCallback && <CallbackSettings node={node} disabled={!canEdit} onRetype={draft.drop} />}
      <CodeEditor
        label={field.label}
        language={field.control === "code" || field.syntax === "code" ? "python" : "plaintext"}
        value={draft.text}
        readOnly={!canEdit}
        problems={problems}
        onChange={draft.type}
      />
      <div role="status" className="min-h-10 shrink-0 space-y-1">
        {problems.slice(0, 3).map((problem) => (
          <ProblemLine key={`${problem.line} ${problem.message}`} problem={problem} />
        ))}
        {!problems.length && <p className="text-soft">{field.description}</p>}
      </div>
    </div>
  );
}

function fillEmptyCallback(id: string): void {
  change((graph) => {
    const node = nodeAt({ graph }, id);
    if (node?.type !== "callback" || node.data.code) return graph;
    return withSignature(graph, node, callbackKind(graph, node) ?? "before_agent");
  });
}

function ProblemLine({ problem }: { problem: Problem }) {
  const [Icon, colour] = isError(problem) ? [CircleAlert, "text-bad"] : [TriangleAlert, "text-warn"];
  return (
    <p className={`flex gap-1.5 ${colour}`}>
      <Icon size={14} aria-hidden className="mt-0.5 shrink-0" />
      {problem.message}
    </p>
  );
}
