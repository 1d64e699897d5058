import type { LucideIcon } from "lucide-react";
import type { ReactNode } from "react";

/** Stands in the place of something that cannot be shown. */
export function Notice({ icon: Icon, title, children }: { icon: LucideIcon; title: string; children: ReactNode }) {
  return (
    <div role="alert" className="flex h-full min-h-0 min-w-0 flex-1 overflow-auto bg-canvas p-6">
      <div className="m-auto flex max-w-120 flex-col items-center gap-3 text-center text-soft">
        <span className="grid size-11 place-items-center rounded-xl border bg-raised shadow-card">
          <Icon size={20} aria-hidden />
        </span>
        <h2 className="font-semibold text-base text-ink">{title}</h2>
        {children}
      </div>
    </div>
  );
}
