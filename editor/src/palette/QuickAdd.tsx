import { useMemo } from "react";
import { addNode, endOfNew } from "../canvas/actions";
import { Picker } from "../commands/Picker";
import { NodeIcon } from "../nodes/NodeIcon";
import { useCatalogue } from "../project/catalogue";
import { type QuickAdd as Request, useShell } from "../shell/store";
import { offersOf } from "./offers";

const close = () => useShell.setState({ quickAdd: null });

/** The palette at the pointer. For a wire that was dropped there, it lists only what fits. */
export function QuickAdd() {
  const request = useShell((shell) => shell.quickAdd);
  return request && <Choices {...request} />;
}

function Choices({ screen, at, from }: Request) {
  const types = useCatalogue((catalogue) => catalogue.types);
  const options = useMemo(
    () =>
      offersOf(types.filter((type) => !from || endOfNew(type, from))).map(({ type, ...offer }) => ({
        ...offer,
        id: type.type,
        icon: <NodeIcon type={type} />,
        choose: () => addNode(type, at, from),
      })),
    [types, at, from],
  );
  const placeholder = from ? `Add a node for ${from.node}.${from.port}…` : "Add a node…";
  return <Picker title="Add a node" placeholder={placeholder} options={options} at={screen} onClose={close} />;
}
