import { History } from "lucide-react";
import { useProject } from "../project/project";
import { askFor } from "../shell/dialogs/store";
import { Button } from "../ui/Button";

export function DeletedFlows() {
  const deleted = useProject((project) => project.deleted);
  if (deleted.length === 0) return null;
  return (
    <section aria-label="Deleted flows" className="-mt-5 flex flex-wrap items-center gap-2">
      <span className="text-soft">Deleted, and can be restored:</span>
      {deleted.map((flow) => (
        <Button key={flow} icon={History} onClick={() => askFor({ kind: "versions", flow })}>
          {flow}
        </Button>
      ))}
    </section>
  );
}
