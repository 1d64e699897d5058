import { api, ok } from "../api/client";
import { newSession } from "../chat/sessions";
import { focusMessage } from "../chat/store";
import type { Command } from "../commands/command";
import { hasFlow } from "../flow/store";
import { openPanel } from "../shell/store";
import { closePast } from "./past";
import { play, resume, stop } from "./playing";
import { canResume } from "./run";
import { isBusy, lastRunId, liveTurn, shownRun, useRuns } from "./store";

async function runAgain(id: string): Promise<void> {
  const { message, data } = await ok(api.GET("/api/runs/{run_id}", { params: { path: { run_id: id } } }));
  await play({ message, data });
}

/** A command that is available while `subject` gives something to act on. */
function on<T>(subject: () => T | null | undefined | false, act: (found: T) => unknown) {
  return {
    isAvailable: () => Boolean(subject()),
    run() {
      const found = subject();
      return found && act(found);
    },
  };
}

function resumable() {
  const run = shownRun();
  return run && canResume(run) && run;
}

export const runCommands: Command[] = [
  { title: "Write a chat message", keys: ["c"], isAvailable: hasFlow, run: focusMessage },
  { title: "Run the last message again", keys: ["mod+enter"], ...on(() => !isBusy() && lastRunId(), runAgain) },
  { title: "Stop the run", keys: ["mod+."], ...on(liveTurn, ({ id }) => stop(id)) },
  { title: "Resume the run", keys: ["shift+u"], ...on(resumable, ({ id }) => resume(id)) },
  { title: "Start a new session", keys: ["shift+c"], isAvailable: hasFlow, run: newSession },
  { title: "Show past runs", keys: ["h"], isAvailable: hasFlow, run: () => openPanel.side("runs") },
  { title: "Back to editing", keys: ["shift+h"], ...on(() => useRuns.getState().past, closePast) },
  {
    title: "Clear the run from the canvas",
    keys: ["shift+x"],
    ...on(
      () => !useRuns.getState().past && useRuns.getState().current,
      () => useRuns.setState({ current: null }),
    ),
  },
];
