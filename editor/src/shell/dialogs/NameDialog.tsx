import { useState } from "react";
import { freeName } from "../../flow/edits";
import { useProject } from "../../project/project";
import { Dialog } from "../../ui/Dialog";
import { createFlow, renameFlow } from "../flowFiles";
import { ActionForm } from "./ActionForm";
import { closeDialog, type NameRequest } from "./store";

const unusedName = (stem: string) => freeName(stem, new Set(useProject.getState().flows.map(({ name }) => name)));

function formFor(request: NameRequest) {
  if (request.kind === "new") {
    const { example } = request;
    return {
      title: example ? "New flow from an example" : "New flow",
      verb: "Create",
      suggestion: unusedName(example ?? "new_flow"),
      act: (name: string) => createFlow({ name, example }),
    };
  }
  const { flow } = request;
  if (request.kind === "rename") {
    return { title: `Rename ${flow}`, verb: "Rename", suggestion: flow, act: (name: string) => renameFlow(flow, name) };
  }
  return {
    title: `Duplicate ${flow}`,
    verb: "Duplicate",
    suggestion: unusedName(`${flow}_copy`),
    act: (name: string) => createFlow({ name, copy_of: flow }),
  };
}

export function NameDialog({ request }: { request: NameRequest }) {
  const { title, verb, suggestion, act } = formFor(request);
  const [typed, setTyped] = useState(suggestion);
  const name = typed.trim();
  const renamed = request.kind === "rename" ? request.flow : null;
  const callers = useProject((project) => project.flows.find((flow) => flow.name === renamed)?.named_by);
  const isSame = request.kind === "rename" && name === request.flow;
  return (
    <Dialog title={title} onClose={closeDialog} className="w-105">
      <ActionForm verb={verb} isReady={name !== "" && !isSame} act={() => act(name)}>
        <label className="flex flex-col gap-1.5 font-medium">
          Name
          <input
            className="control h-8 font-normal"
            value={typed}
            spellCheck={false}
            onChange={(event) => setTyped(event.target.value)}
          />
        </label>
        <p className="text-soft">
          It names the file, and the flow in the API.
          {request.kind === "rename" && " Programs that call it by its old name must be changed too."}
        </p>
        {callers && callers.length > 0 && <p>These flows call it, and will follow: {callers.join(", ")}.</p>}
      </ActionForm>
    </Dialog>
  );
}
