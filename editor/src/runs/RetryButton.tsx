import { RotateCw } from "lucide-react";
import { Button, IconButton } from "../ui/Button";
import { reporting } from "../ui/toasts";
import { outermost, stepName } from "./paths";
import { retryFrom } from "./retrying";
import { isLive, type Run } from "./run";
import { isBusy, useRuns } from "./store";

export function RetryButton({ run, path, isCompact }: { run: Run; path: string; isCompact?: boolean }) {
  const disabled = useRuns(isBusy) || isLive(run);
  const props = { icon: RotateCw, disabled, onClick: () => reporting(retryFrom(run, path)) };
  if (isCompact) return <IconButton {...props} label={`Retry from ${stepName(path)}`} />;
  return (
    <Button {...props} title={`Run again, reusing what came before ${outermost(path)}`}>
      Retry from here
    </Button>
  );
}
