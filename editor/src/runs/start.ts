import { reopenChat } from "../chat/sessions";
import { shown, useFlow } from "../flow/store";
import { reporting } from "../ui/toasts";
import { byNode } from "./paths";
import { NO_RUNS, shownRun, useRuns } from "./store";
import { stopWatching } from "./watching";

/** Keeps the chat, and what the nodes show of a run, in step with the open flow. */
export function startRuns(): void {
  useFlow.subscribe(({ name, snapshot }, before) => {
    if (name !== before.name) {
      stopWatching();
      useRuns.setState(NO_RUNS);
      void reporting(reopenChat());
    } else if (snapshot !== before.snapshot && snapshot === null) {
      useRuns.setState({ past: null, chosen: null });
    }
  });
  useRuns.subscribe((state, before) => {
    const steps = shownRun(state)?.steps;
    if (steps === shownRun(before)?.steps) return;
    useRuns.setState({ nodes: byNode(steps?.values() ?? [], shown().graph, state.nodes) });
  });
}
