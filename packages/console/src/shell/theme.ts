const KEY = "agentbus.theme";

export function restoreTheme(): void {
  document.documentElement.style.colorScheme = localStorage.getItem(KEY) ?? "";
}

/** Switches between the system's theme and the other one. */
export function switchTheme(): void {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  if ((localStorage.getItem(KEY) ?? system) !== system) localStorage.removeItem(KEY);
  else localStorage.setItem(KEY, system === "dark" ? "light" : "dark");
  restoreTheme();
}
