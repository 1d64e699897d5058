import { CircleAlert, FileX2, GitCompareArrows, KeyRound, type LucideIcon, Unplug } from "lucide-react";
import { type ComponentProps, type ReactNode, useState } from "react";
import { saveNow, useMissingFlow } from "../flow/saving";
import { useFlow } from "../flow/store";
import { type Outage, reconnect, useConnection } from "../project/changes";
import { Button } from "../ui/Button";
import { reporting } from "../ui/toasts";
import { askFor } from "./dialogs/store";
import { closeMissingFlow, discardEdits, keepMine, takeTheFile } from "./flowFiles";
import { KeyForm } from "./KeyForm";

/** At most one: whichever must be dealt with first. */
export function Banners() {
  const { outage } = useConnection();
  const flow = useFlow((state) => state.name);
  if (outage) return <OutageBanner outage={outage} />;
  return flow === null ? null : <FileBanner flow={flow} />;
}

function OutageBanner({ outage }: { outage: Outage }) {
  const waiting = useFlow((state) => state.status !== "saved") ? " Your edits wait in this tab: keep it open." : "";
  if (outage.needsKey) {
    const text = `Paste the address that wirework edit printed.${waiting}`;
    return (
      <Banner icon={KeyRound} title="The editor has a new key." text={text}>
        <KeyForm />
      </Banner>
    );
  }
  return (
    <Banner icon={Unplug} title="Not connected." text={outage.message.replace(/\.?$/, ".") + waiting}>
      <Button onClick={reconnect}>Try again</Button>
    </Banner>
  );
}

function FileBanner({ flow }: { flow: string }) {
  const file = useFlow((state) => state.file);
  const hasConflict = useFlow((state) => state.status === "conflict");
  const failure = useFlow((state) => state.failure);
  if (useMissingFlow()) {
    return (
      <Banner icon={FileX2} title={`${file} has been deleted or renamed.`} text="This tab still has the flow.">
        <Choice act={closeMissingFlow}>Close it</Choice>
        <Choice act={() => keepMine(flow)} look="primary">
          Put it back
        </Choice>
      </Banner>
    );
  }
  if (hasConflict) {
    const text = "Whichever you choose, the other is kept as a version.";
    return (
      <Banner icon={GitCompareArrows} title={`${file} was changed while you edited it here.`} text={text}>
        <Button look="quiet" onClick={() => askFor({ kind: "versions", flow })}>
          Compare
        </Button>
        <Choice act={() => takeTheFile(flow)}>Take the file's</Choice>
        <Choice act={() => keepMine(flow)}>Keep mine</Choice>
      </Banner>
    );
  }
  if (failure === null) return null;
  return (
    <Banner icon={CircleAlert} title="Your edits are not saved." text={failure}>
      <Choice act={() => discardEdits(flow)}>Discard them</Choice>
      <Choice act={saveNow} look="primary">
        Try again
      </Choice>
    </Banner>
  );
}

function Banner({ icon: Icon, ...props }: { icon: LucideIcon; title: string; text: string; children: ReactNode }) {
  return (
    <section aria-label="Warning" className="flex shrink-0 items-center gap-2 border-b bg-warn-soft px-3.5 py-1.5">
      <Icon size={16} className="shrink-0 text-warn" aria-hidden />
      <p role="alert" className="wrap-anywhere min-w-0 flex-1">
        <b className="font-semibold">{props.title}</b> {props.text}
      </p>
      {props.children}
    </section>
  );
}

function Choice({ act, ...rest }: ComponentProps<typeof Button> & { act(): Promise<unknown> }) {
  const [isBusy, setBusy] = useState(false);
  const choose = async () => {
    setBusy(true);
    await reporting(act());
    setBusy(false);
  };
  return <Button {...rest} disabled={isBusy} onClick={choose} />;
}
