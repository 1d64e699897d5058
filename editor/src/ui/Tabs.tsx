import type { ReactNode } from "react";

interface Props<T> {
  label: string;
  tabs: readonly { id: NoInfer<T>; title: ReactNode }[];
  current: T | null;
  onChoose(id: T): void;
}

export function Tabs<T extends string>({ label, tabs, current, onChoose }: Props<T>) {
  return (
    <div role="tablist" aria-label={label} className="flex h-full gap-4">
      {tabs.map(({ id, title }) => (
        <button
          key={id}
          type="button"
          role="tab"
          aria-selected={id === current}
          onClick={() => onChoose(id)}
          className="-mb-px flex items-center gap-1.5 border-transparent border-b-2 font-medium text-soft hover:text-ink aria-selected:border-accent aria-selected:text-ink"
        >
          {title}
        </button>
      ))}
    </div>
  );
}
