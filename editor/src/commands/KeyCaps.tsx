import { capsOf } from "./keys";

export function KeyCaps({ keys }: { keys: string | undefined }) {
  if (!keys) return null;
  return (
    <span data-keys={keys} className="inline-flex shrink-0 gap-0.5">
      {capsOf(keys).map((cap) => (
        <kbd
          key={cap}
          className="min-w-5 rounded border bg-sunken px-1 text-center font-sans text-[11px] text-soft leading-4.5"
        >
          {cap}
        </kbd>
      ))}
    </span>
  );
}
