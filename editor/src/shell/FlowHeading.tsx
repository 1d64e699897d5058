import type { KeyboardEvent } from "react";
import { useDraft } from "../fields/useDraft";
import { change, isEditable, shown, useFlow } from "../flow/store";

const BOX = "rounded-md border border-transparent px-2 py-1 focus:bg-raised enabled:hover:border-line";

function useFlowText(key: "name" | "description") {
  const settled = useFlow((state) => shown(state).graph[key] ?? "");
  const draft = useDraft(settled, (text) => change((graph) => ({ ...graph, [key]: text || null }), `flow ${key}`));
  return {
    value: draft.text,
    disabled: !useFlow(isEditable),
    onChange: (event: { target: { value: string } }) => draft.type(event.target.value),
    onBlur: draft.drop,
    onKeyDown(event: KeyboardEvent<HTMLElement>) {
      const isDone = event.key === "Escape" || (event.key === "Enter" && !event.shiftKey);
      if (!isDone || event.nativeEvent.isComposing) return;
      event.preventDefault();
      event.currentTarget.blur();
    },
  };
}

export function FlowHeading() {
  const [title, description] = [useFlowText("name"), useFlowText("description")];
  return (
    <>
      <input
        {...title}
        aria-label="Flow title"
        placeholder={title.disabled ? "" : "Add a title"}
        className={`${BOX} field-sizing-content min-w-24 max-w-64 text-ellipsis font-semibold placeholder:font-normal`}
      />
      <div className="group relative mr-2 h-7.5 min-w-0 max-w-160 flex-1">
        {/* A text area cannot end in an ellipsis, so this stands for it until it has the focus. */}
        <p aria-hidden className={`${BOX} truncate text-soft`}>
          {description.value || (description.disabled ? "" : "Add a description")}
        </p>
        <textarea
          {...description}
          aria-label="Flow description"
          placeholder="What does this flow do?"
          className={`${BOX} focus:field-sizing-content absolute inset-x-0 top-0 z-30 not-focus:h-7.5 max-h-60 w-full resize-none not-focus:overflow-hidden not-focus:text-transparent not-focus:placeholder:text-transparent focus:shadow-float`}
        />
      </div>
    </>
  );
}
