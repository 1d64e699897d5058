/** The path parameters of the routes about one flow. */
export const atFlow = (flow: string) => ({ params: { path: { flow } } });
