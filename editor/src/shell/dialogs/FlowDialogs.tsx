import { DeleteDialog } from "./DeleteDialog";
import { NameDialog } from "./NameDialog";
import { useFlowDialog } from "./store";
import { VersionsDialog } from "./VersionsDialog";

export function FlowDialogs() {
  const { request } = useFlowDialog();
  if (request === null) return null;
  switch (request.kind) {
    case "delete":
      return <DeleteDialog flow={request.flow} />;
    case "versions":
      return <VersionsDialog flow={request.flow} />;
    default:
      return <NameDialog request={request} />;
  }
}
