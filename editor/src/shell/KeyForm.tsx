import { useState } from "react";
import { Button } from "../ui/Button";

/** Takes the printed address, or the bare key. Opening that address instead would reload the page, and lose edits. */
export function KeyForm() {
  const [typed, setTyped] = useState("");
  const key = typed.replace(/^.*#key=/, "").trim();
  return (
    <form
      className="flex shrink-0 gap-2"
      onSubmit={(event) => {
        event.preventDefault();
        location.replace(`#${new URLSearchParams({ key })}`);
        setTyped("");
      }}
    >
      <input
        aria-label="The editor's address"
        placeholder="http://127.0.0.1:…/#key=…"
        autoComplete="off"
        spellCheck={false}
        className="control w-64 bg-panel"
        value={typed}
        onChange={(event) => setTyped(event.target.value)}
      />
      <Button type="submit" look="primary" disabled={!/^[!-~]+$/.test(key)}>
        Connect
      </Button>
    </form>
  );
}
