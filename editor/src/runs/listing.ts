import { api, ok } from "../api/client";
import type { paths } from "../api/schema";

export type RunQuery = NonNullable<paths["/api/runs"]["get"]["parameters"]["query"]>;

const RUNS_AT_A_TIME = 20;

export function listRuns(query: RunQuery) {
  return ok(api.GET("/api/runs", { params: { query: { limit: RUNS_AT_A_TIME, ...query } } }));
}
