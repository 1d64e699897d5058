import { SquarePen } from "lucide-react";
import { useEffect, useState } from "react";
import { api, ok } from "../api/client";
import type { Schemas } from "../api/types";
import { useFlow } from "../flow/store";
import { moment } from "../runs/figures";
import { useRuns } from "../runs/store";
import { IconButton } from "../ui/Button";
import { counted } from "../ui/counted";
import { reporting } from "../ui/toasts";
import { newSession, OWN_PREFIX, openSession } from "./sessions";
import { type Session, useChat } from "./store";

type Entry = Schemas["SessionEntry"];

const keyOf = ({ session, user }: Session) => JSON.stringify([session, user]);

function titleOf({ session, user, turns, last_used }: Entry): string {
  const name = session.startsWith(OWN_PREFIX) ? [] : [user === null ? session : `${session} (${user})`];
  return [...name, moment(last_used), counted(turns, "turn")].join(" · ");
}

export function SessionBar() {
  const flow = useFlow((state) => state.name);
  const current = useChat((chat) => keyOf(chat.session));
  const newest = useRuns((state) => state.newest);
  const [listed, setListed] = useState<Entry[]>([]);
  useEffect(() => {
    if (flow === null || newest === null) return setListed([]);
    let isWanted = true;
    const asked = ok(api.GET("/api/sessions", { params: { query: { flow } } }));
    void reporting(asked.then(({ items }) => isWanted && setListed(items)));
    return () => {
      isWanted = false;
    };
  }, [flow, newest]);
  const choose = (key: string) => {
    const entry = listed.find((each) => keyOf(each) === key);
    if (entry) void reporting(openSession({ session: entry.session, user: entry.user }));
  };
  return (
    <div className="flex h-10 shrink-0 items-center gap-1 border-b pr-1.5 pl-3">
      <select
        aria-label="Session"
        className="control flex-1"
        value={current}
        onChange={(event) => choose(event.target.value)}
      >
        {!listed.some((entry) => keyOf(entry) === current) && <option value={current}>New session</option>}
        {listed.map((entry) => (
          <option key={keyOf(entry)} value={keyOf(entry)}>
            {titleOf(entry)}
          </option>
        ))}
      </select>
      <IconButton icon={SquarePen} label="Start a new session" onClick={newSession} />
    </div>
  );
}
