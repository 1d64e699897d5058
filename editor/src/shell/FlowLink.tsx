import type { ComponentProps } from "react";
import { reporting } from "../ui/toasts";
import { addressOf, openFlow } from "./navigation";

/** A real link, so that it can be opened in another tab. With `flow={null}`, to the home page. */
export function FlowLink({ flow, ...rest }: ComponentProps<"a"> & { flow: string | null }) {
  return (
    <a
      {...rest}
      href={addressOf(flow)}
      onClick={(event) => {
        if (event.metaKey || event.ctrlKey || event.shiftKey) return;
        event.preventDefault();
        void reporting(openFlow(flow));
      }}
    />
  );
}
