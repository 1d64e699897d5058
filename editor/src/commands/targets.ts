/** What an event happened in. */
const TEXT_FIELD =
  "textarea, [contenteditable], input:not([type=range], [type=checkbox], [type=radio], [type=button], [type=file])";

export const isIn = ({ target }: Pick<Event, "target">, selector: string) =>
  target instanceof Element && target.closest(selector) !== null;

export const isInTextField = (event: Pick<Event, "target">): boolean => isIn(event, TEXT_FIELD);
