export const ROLES = ["agent", "operator", "metrics", "a2a"] as const;

export type Role = (typeof ROLES)[number];

/** Whether `roles` are enough for something that needs `needed`. An operator may do everything but be a peer. */
export function hasRole(roles: readonly Role[], needed: Role | "peer"): boolean {
  return needed !== "peer" && (roles.includes(needed) || roles.includes("operator"));
}
