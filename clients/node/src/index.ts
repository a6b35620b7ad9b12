export { ManualClock } from "./clock";
export { Decision } from "./decision";
export type { QuotaWindow } from "./decision";
export { DeniedError, UnavailableError } from "./errors";
export type { MiddlewareOptions } from "./gate";
export { Limit } from "./limit";
export type { Algorithm, LimitOptions } from "./limit";
export type {
  Check,
  GrantOptions,
  Operation,
  ReserveOptions,
  WaitOptions,
} from "./operations";
export { Reservation } from "./reservation";
export type { Cost } from "./reservation";
export { Rules } from "./rules";
export type { RuleKey, RuleOptions } from "./rules";
export { Store } from "./store";
export type {
  CheckOptions,
  Key,
  RuleCounts,
  Stats,
  StoreOptions,
} from "./store";
