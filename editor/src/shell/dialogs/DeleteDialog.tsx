import { useProject } from "../../project/project";
import { Dialog } from "../../ui/Dialog";
import { deleteFlow } from "../flowFiles";
import { ActionForm } from "./ActionForm";
import { closeDialog } from "./store";

export function DeleteDialog({ flow }: { flow: string }) {
  const listed = useProject((project) => project.flows.find(({ name }) => name === flow));
  return (
    <Dialog title={`Delete ${flow}?`} onClose={closeDialog} className="w-105">
      <ActionForm verb="Delete" look="danger" act={() => deleteFlow(flow)}>
        <p>
          {listed?.file ?? "Its file"} is removed from the project, with any tests of its own. You can restore them from
          the home page.
        </p>
        {listed && listed.named_by.length > 0 && (
          <p className="rounded-md bg-warn-soft px-2.5 py-2">
            These flows call it, and will stop working: {listed.named_by.join(", ")}.
          </p>
        )}
      </ActionForm>
    </Dialog>
  );
}
