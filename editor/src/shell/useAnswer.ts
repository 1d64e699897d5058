import { useEffect, useState } from "react";
import { messageOf } from "../api/client";

/** What `ask` gives, or why it failed; neither while it is awaited. A new `ask` is asked anew, so memoize it. */
export function useAnswer<T>(ask: () => Promise<T>): { value?: T; failure?: string } {
  const [answer, setAnswer] = useState<{ to: typeof ask; value?: T; failure?: string }>();
  useEffect(() => {
    let isWanted = true;
    ask().then(
      (value) => isWanted && setAnswer({ to: ask, value }),
      (error) => isWanted && setAnswer({ to: ask, failure: messageOf(error) }),
    );
    return () => {
      isWanted = false;
    };
  }, [ask]);
  return answer?.to === ask ? answer : {};
}
