import { KeyRound, Unplug } from "lucide-react";
import { reconnect, useConnection } from "../project/changes";
import { Button } from "../ui/Button";
import { KeyForm } from "./KeyForm";
import { Notice } from "./Notice";

/** The whole page, until the server has answered for the first time. */
export function Starting() {
  const { outage } = useConnection();
  return (
    <main className="flex h-dvh bg-canvas">
      {outage === null ? (
        <img src="/assets/icon.svg" alt="Wirework is loading" className="m-auto size-11 motion-safe:animate-pulse" />
      ) : outage.needsKey ? (
        <Notice icon={KeyRound} title="The editor needs its key">
          <p>
            The key is new at each start, and is in the address that <code className="font-mono">wirework edit</code>{" "}
            prints. Open that address, or paste it here.
          </p>
          <KeyForm />
        </Notice>
      ) : (
        <Notice icon={Unplug} title="The editor cannot start">
          <p>{outage.message}</p>
          <Button onClick={reconnect}>Try again</Button>
        </Notice>
      )}
    </main>
  );
}
