import { Search } from "lucide-react";
import { Tooltip } from "radix-ui";
import { useMemo, useState } from "react";
import { addNode } from "../canvas/actions";
import { search } from "../commands/search";
import { isEditable, useFlow } from "../flow/store";
import { useCatalogue } from "../project/catalogue";
import { offersOf } from "./offers";
import { PaletteItem } from "./PaletteItem";

export function Palette() {
  const types = useCatalogue((catalogue) => catalogue.types);
  const canEdit = useFlow(isEditable);
  const [query, setQuery] = useState("");
  const found = useMemo(() => search(offersOf(types), query), [types, query]);
  const groups = query.trim() ? [""] : [...new Set(found.map(({ group }) => group))];
  return (
    <aside aria-label="Nodes" className="flex w-50 shrink-0 flex-col border-r">
      <label className="flex h-10 shrink-0 items-center gap-2 border-b px-3.5 focus-within:border-accent">
        <Search size={14} className="shrink-0 text-soft" aria-hidden />
        <input
          type="search"
          aria-label="Search nodes"
          placeholder="Search nodes"
          spellCheck={false}
          className="min-w-0 flex-1 outline-none!"
          value={query}
          onChange={(event) => setQuery(event.target.value)}
          onKeyDown={({ key, nativeEvent }) => {
            if (key === "Enter" && !nativeEvent.isComposing && query.trim() && found[0]) addNode(found[0].type);
          }}
        />
      </label>
      <Tooltip.Provider delayDuration={400} disableHoverableContent>
        <div className="min-h-0 flex-1 overflow-y-auto p-1.5">
          {groups.map((group) => (
            <section key={group} className="pb-1.5">
              {group && <h2 className="px-2 pt-1.5 pb-1 font-medium text-[11px] text-soft">{group}</h2>}
              {found
                .filter((offer) => !group || offer.group === group)
                .map(({ type }) => (
                  <PaletteItem key={type.type} type={type} canAdd={canEdit} />
                ))}
            </section>
          ))}
          {query.trim() && !found.length && (
            <p className="px-2 text-soft">No node matches. A Code node runs any Python.</p>
          )}
        </div>
      </Tooltip.Provider>
    </aside>
  );
}
