import type { Problem } from "../api/types";

export const isError = ({ severity }: Problem): boolean => severity === "error";
